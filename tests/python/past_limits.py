"""For each row of docs/limits.md, inputs that pass it. A case takes the size to make, writes its files into the current
folder, and gives the arguments of `tenon`, or a line of Python."""

import json
import os
import re
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, parser

from cli_support import Command, port, save_model
from conftest import BUILD, ROOT
from test_pack import hash_of

CASES = []
NEGATE = "graph main(x: f32[N]) -> (y) {\ny = -x\n}"
HEADER = '<ir_version: 10, opset_import: ["": 23, "local": 1, "ai.onnx.ml": 3, "com.example": 1]>'
LOCAL = '<domain: "local", opset_import: ["": 23, "local": 1]>'
LLAMA = {"model_type": "llama", "num_attention_heads": 1, "num_hidden_layers": 1, "hidden_size": 2}
LLAMA |= {"vocab_size": 2, "intermediate_size": 2, "max_position_embeddings": 2}


def case(row, message, name=""):
    """`row` starts the text of a row, and `message` has {} for the limit as the row gives it."""

    def add(make):
        CASES.append((row, message, make, name or make.__name__))
        return make

    return add


def write(path, content, length=0):
    """Zeros, which take no room on the disk, bring the file to `length`."""
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    if length:
        os.truncate(path, length)
    return path


def repeated(count, text):
    return "".join(text.format(index, index + 1) for index in range(count))


def program(text):
    return ["check", write("main.tn", text)]


def model(text):
    return write("model.onnx", parser.parse_model(f"{HEADER} main {text}").SerializeToString())


def field(number, content):
    """Of protobuf, whose own writer nests only so deep."""
    length, rest = b"", len(content)
    while rest > 127:
        length, rest = length + bytes([rest & 127 | 128]), rest >> 7
    return bytes([number << 3 | 2]) + length + bytes([rest]) + content


def raw_model(graph):
    return ["check", write("model.onnx", field(7, graph) + field(8, b"\x10\x12"))]


def as_input(path):
    return ["run", write("main.tn", NEGATE), "-i", path]


def gguf(values, length=0):
    """One key, whose type and value are `values`."""
    return ["check", write("model.gguf", b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 0) + values, length)]


def llama(**settings):
    return ["check", write("config.json", json.dumps(LLAMA | settings))]


def weights(count):
    text = f"graph main(x: f32[]) -> (y) {{\nparam w: f32[{count}] = normal()\ny = x * w\n}}"
    return write("main.tn", text)


def total(count):
    return f"(0{repeated(count, ' + len(X{0})')})"


PROGRAMS = {
    "rank": ("Axes of a tensor", "limit is {}", lambda n: f"Y = Output(zeros([{'1, ' * n}]))"),
    "size": ("Bits of a size", "overflows {} bits", lambda n: f"Y = Output(zeros(2 ^ {n - 3} * 2))"),
    "terms": (
        "Terms of a product",
        "more than {} terms",
        lambda n: repeated(n // 16, "X{0} = Input(-1)\n") + f"Y = {total(17)} * {total(-(-n // 17))}",
    ),
    "deep size": (
        "Depth of a size",
        "size is nested more than {} deep",
        lambda n: f"fn f(a, b) {{ return (3 * a + 1) // b }}\nX = Input(-1)\nY = repeat({n}, f, len(X), len(X))",
    ),
    "nodes": (
        "Nodes, after",
        "more than {} nodes",
        lambda n: f"fn f(x) {{ return -(-(-(-x))) }}\nX = Input(2)\nY = repeat({n // 4 + 1}, f, X)",
    ),
    "long sum": ("Tokens", "more than {} tokens", lambda n: "Y = 1" + "+1" * (n // 2 - 1)),
    "comments": ("Tokens", "more than {} tokens", lambda n: "#\n" * n),
    "longest file of brackets": ("Tokens", "more than {} tokens", lambda _: "(" * (64 << 20)),
    "functions": ("Functions", "at most {} functions", lambda n: repeated(n, "fn f{0}() {{ return 1 }}\n")),
    "parameters": ("Parameters", "at most {} parameters", lambda n: f"fn f({repeated(n, 'p{0}, ')}) {{ return 1 }}"),
    "brackets": ("Depth of brackets, calls, imports", "more than {} deep", lambda n: f"Y = {'(' * n}1{')' * n}"),
    "calls": (
        "Depth of brackets, calls, imports",
        "more than {} deep",
        lambda n: repeated(n - 1, "fn f{0}() {{ return f{1}() }}\n") + f"fn f{n - 1}() {{ return 1 }}\nY = f0()",
    ),
    "lists": (
        "Depth of brackets, calls, imports",
        "more than {} deep",
        lambda n: f"fn f(x) {{ return [x] }}\nY = repeat({n}, f, 1)",
    ),
    "types": (
        "Depth of brackets, calls, imports",
        "more than {} others",
        lambda n: repeated(n, "type T{0} = T{1}\n") + f"type T{n} = f32[1]",
    ),
    "constants": (
        "Calls, branches and constants",
        "more than {} deep",
        lambda n: repeated(n - 1, "const c{0} = c{1}\n") + f"const c{n - 1} = 1",
    ),
    "items": ("Items of a list", "at most {} items", lambda n: f"Y = [{'1,' * n}]"),
    "steps": ("Steps of expansion", "more than {} steps", lambda n: f"Y = repeat({n // 8 + 1}, abs, 1)"),
    "factors": ("Sizes that multiply", "at most {} sizes", lambda n: f"X = Input(-1)\nY = 1{' * len(X)' * n}"),
    "errors": ("Errors reported", "stopped after {} errors", lambda n: repeated(n, "a{0} = b\n")),
}
for name, (row, message, text) in PROGRAMS.items():
    case(row, message, name)(lambda n, text=text: program(text(n)))


@case("Length", "source file is {}")
def long_source(n):
    return ["check", write("main.tn", NEGATE, n)]


@case("Depth of brackets, calls, imports", "imports are nested more than {} deep")
def imports(n):
    for index in range(n + 1):
        write(f"{index}.tn", f'import "{index + 1}.tn" as next' if index < n else "")
    return ["check", "0.tn"]


@case("Axes of a tensor", "more than {} axes")
def npy_rank(n):
    np.save("x.npy", np.ones([1] * n, np.float32))
    return as_input("x.npy")


@case("Axes of a tensor", "limit is {}")
def onnx_rank(n):
    return ["check", model(f"(float[{','.join('1' * n)}] x) => (y) {{ y = Neg(x) }}")]


@case("Bits of a size", "overflows {} bits")
def input_bytes(n):
    return ["run", write("main.tn", NEGATE), "--dim", f"N={2 ** (n - 4)}"]


@case("Results of a plugin", "at most {} results")
def plugin_results(n):
    source = ROOT / "examples/plugins/operators.c"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{BUILD}/include", source, "-o", "plugin.so", "-lm"], check=True)
    text = f"(float[3] x) => (y) {{ {repeated(n - 1, 'y{0}, ')} y = com.example.rises(x) }}"
    return ["check", model(text), "--plugin", "./plugin.so"]


@case("Nodes, after", "expands to more than {} nodes")
def doubling_functions(n):
    depth = n.bit_length()
    levels = [f"{LOCAL} F{i} (a) => (c) {{ b = local.F{i + 1}(a) c = local.F{i + 1}(b) }}" for i in range(depth)]
    last = f"{LOCAL} F{depth} (a) => (b) {{ b = Neg(a) }}"
    return ["check", model(f"(float[3] x) => (y) {{ y = local.F0(x) }} {' '.join(levels)} {last}")]


@case("Nodes, attributes", "more than {} nodes, attributes")
def empty_nodes(n):
    return raw_model(field(1, b"") * n)


@case("Nodes, attributes", "more than {} nodes, attributes")
def empty_attributes(n):
    return raw_model(field(1, field(5, b"") * n))


@case("Operands or results", "more than {} inputs or outputs")
def many_operands(n):
    return raw_model(field(1, field(1, b"x") * n))


@case("Axes of a tensor", "limit is {}")
def initializer_rank(n):
    return raw_model(field(5, field(1, b"\1" * n)))


@case("Depth of subgraphs", "nested more than {} deep")
def chain_of_functions(n):
    levels = [f"{LOCAL} F{i} (a) => (b) {{ b = local.F{i + 1}(a) }}" for i in range(n - 1)]
    last = f"{LOCAL} F{n - 1} (a) => (b) {{ b = Neg(a) }}"
    return ["check", model(f"(float[3] x) => (y) {{ y = local.F0(x) }} {' '.join(levels)} {last}")]


@case("Turns of a loop", "more than {} times")
def unrolled_loop(n):
    body = """body = b (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
        d = Identity(c)  rest = Mod(i, two)  axis = Reshape(rest, one)  s = Shape(a)  t = Size(s)
        flat = Reshape(a, one)  wide = Unsqueeze(flat, axis)  many = Mod(t, two)  count = Add(many, one)
        shape = Expand(one, count)  b = Reshape(wide, shape) }"""
    constants = f"<int64 n = {{{n}}}, int64 two = {{2}}, int64[1] one = {{1}}>"
    return ["run", model(f'(float[1] x) => (y) {constants} {{ y = Loop<{body}>(n, "", x) }}')]


@case("Elements of an operand", "may have {} elements at most")
def long_shape(n):
    return ["run", model(f"(float[1] x, int64[{n}] s) => (y) {{ y = Reshape(x, s) }}")]


@case("Tensors of a sequence", "past the limit of {}")
def long_sequence(n):
    path = model("(float[n] x) => (seq(float[1]) y) { y = SplitToSequence(x) }")
    return f"tenon.compile({path!r}).run({{'x': [0.0] * {n}}})"


@case("Leaves times targets", "at most {} leaves times targets")
def forest(n):
    lists = [f"nodes_{name} = [0]" for name in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")]
    lists += [f"target_{name} = [0]" for name in ("treeids", "nodeids", "ids")]
    lists += ['nodes_modes = ["LEAF"]', "nodes_values = [0.0]", "target_weights = [1.0]", f"n_targets = {n}"]
    return ["check", model(f"(float[1, 1] x) => (y) {{ y = ai.onnx.ml.TreeEnsembleRegressor<{', '.join(lists)}>(x) }}")]


@case("A tensor of strings", "take more than {}")
def padded_strings(n):
    strings = [b"a" * (n // 1024 + 1), *[b""] * 1023]
    node = helper.make_node("Constant", [], ["y"], value_strings=strings)
    return [
        "check",
        save_model([node], [port("x", "f4", [1])], [helper.make_tensor_value_info("y", TensorProto.STRING, None)]),
    ]


case("Inputs", "at most {} inputs", "formula inputs")(lambda n: f"tenon.expr('x', *range({n}))")
case("Characters", "limit is {}", "formula length")(lambda n: f"tenon.expr('x'.ljust({n}), 1)")
case("Depth of brackets, calls, minus", "deeper than {}", "formula depth")(lambda n: f"tenon.expr('-' * {n} + 'x', 1)")


def json_file(kind, text, length=0):
    """A file whose JSON is `text`, with zeros up to `length`."""
    size = struct.pack("<Q", length or len(text))
    start = {"w.safetensors": size, "model.tnpack": b"\x89TNPACK\n\1\0\0\0\0\0\0\0" + size + bytes(32)}.get(kind, b"")
    write(kind, start + text.encode(), length and len(start) + length)
    return ["check", kind] if kind in {"config.json", "model.tnpack"} else as_input(kind)


for kind in "w.safetensors", "index.json", "model.tnpack", "config.json":
    case("Bytes", "limit is {}", f"long {kind}")(lambda n, kind=kind: json_file(kind, "{".ljust(9999), n))
    case("Values", "more than {} values", f"wide {kind}")(
        lambda n, kind=kind: json_file(kind, f'{{"a\\"": [{"0," * (n - 2)}0]}}')
    )
    case("Depth", "more than {} deep", f"deep {kind}")(
        lambda n, kind=kind: json_file(kind, f'{{"]\\\\": {"[" * (n - 1)}{"]" * (n - 1)}}}')
    )


@case("Bytes of the header", "more than {} bytes")
def gguf_string(n):
    return gguf(struct.pack("<IQ", 8, n), 2 * n)


@case("Keys, items", "more than {} values and tensors")
def gguf_items(n):
    return gguf(struct.pack("<IIQ", 9, 0, n - 1), 2 * n)


@case("Depth of lists", "more than {} deep")
def gguf_lists(n):
    return gguf(struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * (n - 1) + struct.pack("<IQ", 0, 0))


@case("Axes of a stored", "limit is {}")
def gguf_rank(n):
    return ["check", write("model.gguf", b"GGUF" + struct.pack("<IQQQI", 3, 1, 0, 0, n), 1000)]


@case("Unpacked bytes", "at most {} times")
def dense_archive(n):
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_BZIP2) as archive, archive.open("x.npy", "w") as member:
        np.save(member, np.zeros(n * 100, np.float32))
    return as_input("x.npz")


@case("A size in its settings", "at most {}")
def wide_model(n):
    return llama(hidden_size=n)


@case("Features of a head", "limit is {}")
def wide_head(n):
    return llama(head_dim=n, rope_scaling={"type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4})


@case("Bytes of `tokenizer.json`", "limit is {}")
def long_tokenizer(n):
    write("tokenizer.json", "{", n)
    return f"tenon.LanguageModel({write('main.tn', NEGATE)!r})"


@case("Bytes of any other", "limit is {}")
def long_settings(n):
    write("tokenizer.json", json.dumps({"model": {"type": "BPE", "vocab": {}, "merges": []}}))
    write("tokenizer_config.json", "{", n)
    return f"tenon.LanguageModel({write('main.tn', NEGATE)!r})"


@case("Embedded weights", "at most {} can be embedded")
def embedded_weights(n):
    count = n // 4 + 1
    header = json.dumps({"w": {"dtype": "F32", "shape": [count], "data_offsets": [0, 4 * count]}}).ljust(120)
    write("w.safetensors", struct.pack("<Q", 120) + header.encode(), 128 + 4 * count)
    return ["build", weights(count), "--weights", "w.safetensors", "--store-weights", "embedded", "-o", "libw.so"]


@case("Builds at one path", "{} other builds")
def open_builds(n):
    Command(BUILD / "tenon")("build", write("main.tn", NEGATE), "-o", "libm.so")
    content = Path("libm.so").read_bytes()
    identity = re.search(rb"identity..([0-9a-f]{32})", content)[1]
    subprocess.run(["objcopy", "--dump-section", ".tenon=section", "libm.so"], check=True)
    description = Path("section").read_bytes().partition(b"\n")[2]
    for index in range(n):
        other = b"%032x" % index
        old, new = (hash_of(text).encode() for text in (description, description.replace(identity, other)))
        write(f"{index}.so", content.replace(identity, other).replace(old, new))
    return f"import os; [(os.rename(f'{{i}}.so', 'libm.so'), tenon.compile('libm.so', threads=1)) for i in range({n})]"


@case("Weights, on standard output", "more than the {}")
def inline_weights(n):
    return ["emit", "torch", weights(n // 4 + 1)]


@case("Depth of loops", "more deeply here than Python allows")
def nested_loops(n):
    nodes = f"y{n} = Sin(x{n})"
    for level in reversed(range(n)):
        body = f"b (int64 i{level}, bool c{level}, float[2] x{level + 1}) => (c{level}, y{level + 1}) {{ {nodes} }}"
        nodes = f'y{level} = Loop<body = {body}>(n, "", x{level})'
    return ["emit", "torch", model(f"(int64 n, float[2] x0) => (y0) {{ {nodes} }}")]


@case("Levels of indentation", "more deeply here than Python allows")
def nested_branches(n):
    branches = repeated(n - 1, "if sum(x) > {0} {{ ") + "x" + " } else { -x }" * (n - 1)
    return ["emit", "torch", write("main.tn", f"graph main(x: f32[2]) -> (y) {{\ny = {branches}\n}}")]


for option in "--threads", "--ranks", "--micro-batches":
    case("`--threads`", "to {}", option)(lambda n, option=option: ["plan", write("main.tn", NEGATE), option, str(n)])
