"""ONNX files as they really come: in every encoding that the format allows, with external data, damaged, or foreign."""

import gzip
import io
import pickle
import random
import struct

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

import tenon
from past_limits import field

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.arange(12, dtype=np.float32).reshape(3, 4) / 8


def parse(graph, opset=18, functions=""):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} main {graph} {functions}")


def load(model):
    return tenon.compile(model.SerializeToString(), backend="reference")


def dense():
    model = parse("(float[n, 3] x) => (float[n, 4] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def with_external(**entries):
    model = dense()
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def saved(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


FOREIGN = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 90387606\n",
    "HTML page": b"\xef\xbb\xbf\r\n<!DOCTYPE html>\n<html></html>",
    "JSON": b'{"error": "not found"}',
    "zip archive": saved(np.savez, w=W),
    "NumPy array": saved(np.save, W),
    "pickle": pickle.dumps({"w": [1.0]}, protocol=2),
    "safetensors": struct.pack("<Q", 19) + b'{"__metadata__":{}}',
    "GGUF": b"GGUF" + struct.pack("<IQQ", 3, 0, 0),
    "gzip": gzip.compress(dense().SerializeToString()),
    "not an ONNX model": b"\xff" * 40,
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_named_for_what_it_is(kind, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(FOREIGN[kind])
    with pytest.raises(tenon.Error, match=rf"model\.onnx: .*{kind}"):
        tenon.compile(path)


def test_every_truncation_is_refused():
    model = dense()
    del model.opset_import[1]
    data = model.SerializeToString()
    for length in range(1, len(data)):
        with pytest.raises(tenon.Error, match="truncated"):
            tenon.compile(data[:length])


def varied():
    """A small model with attributes, shape arithmetic, a subgraph and a function."""
    graph = """(float[n, 2, 6] x) => (float[n, ?] y) <float[4, 2, 3] w = {WEIGHTS}> {
        features = Conv<pads = [1, 1], strides = [2]>(x, w)
        pooled = MaxPool<kernel_shape = [2], ceil_mode = 1>(features)
        batch = Shape<end = 1>(pooled)
        rest = Constant<value_ints = [-1]>()
        shape = Concat<axis = 0>(batch, rest)
        flat = Reshape(pooled, shape)
        yes = Constant<value = bool {1}>()
        chosen = If(yes) <
            then_branch = a () => (float[n, ?] r) { r = Softmax<axis = 1>(flat) },
            else_branch = b () => (float[n, ?] r) { r = Neg(flat) }
        >
        y = local.Gram(chosen)
    }""".replace("WEIGHTS", ", ".join(["0.5"] * 24))
    function = """<domain: "local", opset_import: ["" : 18]>
        Gram (a) => (b) { b = Einsum<equation = "ij,kj->ik">(a, a) }"""
    return parse(graph, functions=function)


def test_a_damaged_file_gives_an_error_or_a_model():
    data = varied().SerializeToString()
    generator = random.Random(0)
    outcomes = {"model": 0, "error": 0}
    for _ in range(4000):
        damaged = bytearray(data)
        for _ in range(generator.choice([1, 1, 2, 4])):
            damaged[generator.randrange(len(data))] = generator.choice([0, 1, 2, 3, 127, generator.randrange(256)])
        try:
            tenon.compile(damaged, backend="reference").run({"x": np.ones((2, 2, 6), np.float32)})
            outcomes["model"] += 1
        except tenon.Error:
            outcomes["error"] += 1
    assert min(outcomes.values()) > 100


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "bool"])
@pytest.mark.parametrize("raw", [True, False])
def test_each_type_of_initializer_is_read(dtype, raw):
    values = np.array([0, 1, -2, 100, -100]).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = numpy_helper.from_array(values, "y") if raw else helper.make_tensor("y", kind, [5], values)
    graph = helper.make_graph([], "g", [], [helper.make_tensor_value_info("y", kind, [5])], [tensor])
    np.testing.assert_array_equal(load(helper.make_model(graph)).run({})["y"], values, strict=True)


@pytest.mark.parametrize(
    "floats",
    [
        b"".join(b"\x25" + struct.pack("<f", value) for value in (1, 2, 3)),
        field(4, struct.pack("<f", 1)) + field(4, struct.pack("<2f", 2, 3)),
    ],
    ids=["unpacked", "in two runs"],
)
def test_repeated_numbers_come_in_any_packing(floats):
    tensor = field(1, b"\x03") + b"\x10\x01" + floats + field(8, b"y")
    model = b"\x08\x08" + field(7, field(5, tensor) + field(12, field(1, b"y"))) + field(8, b"\x10\x12")
    assert tenon.compile(model).run({})["y"].tolist() == [1, 2, 3]


def test_external_data_may_be_unaligned_and_in_a_subfolder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(b"abc" + W.tobytes() + b"more")
    (tmp_path / "model.onnx").write_bytes(with_external(location="data/w.bin", offset=3))
    np.testing.assert_array_equal(tenon.compile(tmp_path / "model.onnx").run({"x": X})["y"], X @ W)


def test_external_data_in_the_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "1").write_bytes(with_external(location="model.onnx_data"))
    (blobs / "2").write_bytes(W.tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2")
    np.testing.assert_array_equal(tenon.compile(snapshot / "model.onnx").run({"x": X})["y"], X @ W)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../outside.bin"}, "inside the model's folder"),
        ({"location": "{root}/outside.bin"}, "inside the model's folder"),
        ({"location": "link.bin"}, "leads out of the model's folder"),
        ({"location": "missing.bin"}, "cannot open its external data .*missing.bin"),
        ({"location": "pointer.bin"}, "Git LFS pointer"),
        ({"location": "w.bin", "offset": 4}, "has only 48 and may be truncated"),
        ({"location": "w.bin", "offset": 2**64 - 1}, "has only 48"),
        ({"location": "w.bin", "offset": -1}, "must be a count of bytes"),
        ({"location": "w.bin", "length": 44}, "needs 48 bytes, but its data has 44"),
        ({}, "has no location"),
    ],
)
def test_bad_external_data(entries, message, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "outside.bin").write_bytes(W.tobytes())
    (folder / "w.bin").write_bytes(W.tobytes())
    (folder / "pointer.bin").write_bytes(FOREIGN["Git LFS pointer"])
    (folder / "link.bin").symlink_to("../outside.bin")
    entries = {key: str(value).format(root=tmp_path) for key, value in entries.items()}
    (folder / "model.onnx").write_bytes(with_external(**entries))
    with pytest.raises(tenon.Error, match=f"initializer 'w': .*{message}"):
        tenon.compile(folder / "model.onnx")


def test_external_data_needs_a_path():
    with pytest.raises(tenon.Error, match="must be given as a path"):
        tenon.compile(with_external(location="w.bin"))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([3, 5], "needs 60 bytes, but its data has 48"), ([-3, 4], "negative"), ([2**62, 4], "overflows")],
)
def test_sizes_must_agree_with_the_data(sizes, message):
    model = dense()
    model.graph.initializer[0].dims[:] = sizes
    with pytest.raises(tenon.Error, match=f"initializer 'w': .*{message}"):
        load(model)


def test_nodes_may_come_in_any_order():
    model = varied()
    feeds = {"x": np.random.default_rng(0).standard_normal((3, 2, 6), np.float32)}
    want = load(model).run(feeds)["y"]
    model.graph.node.reverse()
    np.testing.assert_array_equal(load(model).run(feeds)["y"], want)


def test_a_long_backward_chain_needs_no_deep_stack():
    count = 50_000
    model = parse(f"(float[n] x) => (int64[1] v{count}) <int64[1] one = {{1}}> {{ v0 = Shape(x) }}")
    model.graph.node.extend(helper.make_node("Add", [f"v{i}", "one"], [f"v{i + 1}"]) for i in reversed(range(count)))
    assert load(model).run({"x": X[0]})[f"v{count}"].tolist() == [count + 3]


def test_all_unsupported_operators_are_listed_at_once():
    graph = """(float[3] x, bool c) => (float[3] y) {
        a = First(x)
        b = First(a)
        d = If(c) <
            then_branch = t () => (float[3] r) { r = com.example.Second(b) },
            else_branch = e () => (float[3] r) { r = local.Wrapper(b) }
        >
        y = Relu(d)
    }"""
    function = '<domain: "local", opset_import: ["" : 18]> Wrapper (a) => (b) { b = Third(a) }'
    with pytest.raises(tenon.Error) as caught:
        load(parse(graph, functions=function))
    assert str(caught.value).splitlines() == [
        "the model: it uses 3 operators that are not supported:",
        "  First, in node 'a' (First) and 1 more",
        "  Third, in node 'b' (Third)",
        "  com.example.Second, in node 'r' (Second)",
    ]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, y) y = Relu(a)", r"node 'a' \(Add\): it lies on a cycle"),
        ("y = Add(x, nowhere)", r"node 'y' \(Add\): no node, input or initializer defines 'nowhere'"),
        ("z = Relu(x)", "defines 'y'"),
        ("y = Relu(x) y = Neg(x)", r"\(Neg\): its output 'y' is already defined"),
        ("y = Add(x)", "its input 2 is missing"),
        ("y = Add(x, x, x)", "it has 3 inputs, but takes 2"),
        ("y, z = Relu(x)", "it names 2 outputs, but gives 1"),
        ("y = Softmax<axis = 0.5>(x)", "'axis' must be an integer, but is a float"),
        ("y = Softmax<axes = [0]>(x)", "'axes' is unknown"),
        ("y = Softmax<axis = 2>(x)", "axis 2 does not exist"),
        ("y = Concat(x, x)", "needs the attribute 'axis'"),
        ('y = Gelu<approximate = "fast">(x)', "is 'fast', but those supported are: none, tanh"),
        ("y = MatMul(x, x)", r"node 'y' \(MatMul\): matmul needs equal inner sizes, but 3 is not 2"),
        ("i = Constant<value_int = 2>() y = Gather(x, i)", "index 2 is out of range for an axis of size 2"),
        ("y = Cast<to = 99>(x)", "no element type 99"),
    ],
)
def test_a_malformed_graph_names_its_fault(nodes, message):
    with pytest.raises(tenon.Error, match=message):
        load(parse(f"(float[2, 3] x, int64[2] s) => (float[?] y) {{ {nodes} }}"))


def test_an_opset_from_the_future_is_refused():
    with pytest.raises(tenon.Error, match="opset 99 is not supported"):
        load(parse("(float[3] x) => (float[3] y) { y = Relu(x) }", opset=99))


def test_a_recursive_function_is_refused():
    function = '<domain: "local", opset_import: ["" : 18, "local" : 1]> Again (a) => (b) { b = local.Again(a) }'
    with pytest.raises(tenon.Error, match="nested more than 64 deep"):
        load(parse("(float[3] x) => (float[3] y) { y = local.Again(x) }", functions=function))


def test_subgraphs_nested_past_the_limit_are_refused():
    graph = b""
    for _ in range(5000):
        graph = field(1, field(3, b"deep") + field(4, b"If") + field(5, field(6, graph)))
    with pytest.raises(tenon.Error, match=r"node 'deep' \(If\): subgraphs are nested more than 64 deep"):
        tenon.compile(field(7, graph) + field(8, b"\x10\x12"))
