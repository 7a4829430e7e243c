"""The language as users meet it: the examples, the standard library, and the commands."""

import os
import pty
import select
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import tenon
from cli_support import Command

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "programs"
SCALE = """
meta { name = "scale" }
const width = 2
graph scale(x: f32[Rows, width]) -> (y) {
    assert sum(x) < 100, "too much"
    param gain: f32[width] = normal()
    y = x * gain
}
graph copy(x: f32[1]) -> (y) { y = x }
"""


@pytest.fixture
def run(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(build / "tenon")


@pytest.mark.parametrize(
    ("example", "options"),
    [
        ("mlp.tn", {}),
        ("cnn.tn", {}),
        ("transformer.tn", {}),
        ("modules/main.tn", {"graph": "reconstruct"}),
    ],
)
def test_examples_match_the_interpreter(example, options):
    compiled, plain = (
        tenon.compile(ROOT / "examples" / example, backend=name, **options) for name in ("cpu", "reference")
    )
    random = np.random.default_rng(0)
    feeds = {
        port.name: random.uniform(0, 3, [6 if isinstance(size, str) else size for size in port.shape]).astype(
            port.dtype
        )
        for port in compiled.inputs
    }
    for result, expected in zip(compiled.run(feeds).values(), plain.run(feeds).values(), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
        assert result.std() > 0


def test_sources_are_in_the_standard_layout(run):
    run("fmt", "--check", ROOT / "examples", ROOT / "std")


@pytest.mark.skipif(not SHARED.is_dir(), reason="the sample programs are not beside the checkout")
def test_sample_programs(run):
    for path in SHARED.iterdir():
        run("check", path)
    assert "Result" in run("run", SHARED / "flat.th").stdout
    assert "logits" in run("run", SHARED / "digits.tn").stdout
    assert "blocks.1.up.bias" in run("check", "--parameters", SHARED / "digits.tn").stdout
    assert "f32[1, 64]" in run("run", SHARED / "decode.tn").stdout


def test_bert_matches_pytorch(tmp_path):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=50,
        max_position_embeddings=20,
        hidden_size=32,
        intermediate_size=48,
        num_attention_heads=4,
        num_hidden_layers=2,
    )
    module = transformers.BertModel(config).eval()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    safetensors.torch.save_file(module.state_dict(), tmp_path / "model.safetensors")
    sizes = {"vocabulary": 50, "context": 20, "width": 32, "hidden": 48, "heads": 4, "depth": 2}
    model = tenon.compile(ROOT / "examples" / "bert.tn", weights=tmp_path / "model.safetensors", set=sizes)
    assert model.stats.fallback_nodes == 0
    steps = [step for region in model.plan(json=True)["regions"] for step in region["steps"]]
    assert [step["generator"] for step in steps].count("attention") == 2

    feeds = {
        "input_ids": torch.randint(50, (3, 11)),
        "attention_mask": (torch.arange(11) < torch.tensor([[11], [7], [1]])).long(),
        "token_type_ids": torch.randint(2, (3, 11)),
    }
    expected = module(**feeds).last_hidden_state.detach().numpy()
    np.testing.assert_allclose(model.run(feeds)["last_hidden_state"], expected, rtol=0, atol=1e-4)
    with pytest.raises(tenon.Error, match=r"bert\.tn:\d+:\d+: assertion failed \(21 is more than 20\)"):
        model.run(dict.fromkeys(feeds, np.zeros((1, 21), np.int64)))


def randomised(module):
    """The module with weights that no initialiser would give."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.1 if name.endswith("running_var") else -0.4, 0.4)
    return module.eval()


def check_layer(tmp_path, body, x, weights, expected):
    """Checks that a graph with this body and these weights gives `expected` for `x`."""
    sizes = ", ".join(map(str, x.shape[1:]))
    text = f'import "std/nn" as nn\ngraph layer(x: f32[Batch, {sizes}]) -> (y) {{\n{body}\n}}\n'
    (tmp_path / "main.tn").write_text(text)
    np.savez(tmp_path / "weights.npz", **{name: tensor.detach().numpy() for name, tensor in weights.items()})
    result = tenon.compile(tmp_path / "main.tn", weights=tmp_path / "weights.npz").run({"x": x})["y"]
    np.testing.assert_allclose(result, expected.detach().numpy(), rtol=1e-4, atol=1e-5)


def test_std_convolution_and_norms(tmp_path):
    layers = torch.nn.Sequential()
    layers.conv = torch.nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2)
    layers.norm = torch.nn.BatchNorm2d(6)
    layers.y = torch.nn.RMSNorm(4, eps=1e-6)
    x = torch.randn(2, 4, 7, 7)
    body = "conv = nn.conv(x, 6, 3, 2, 1, groups = 2)\nnorm = nn.batch_norm(conv)\ny = nn.rms_norm(norm)"
    check_layer(tmp_path, body, x, randomised(layers).state_dict(), layers(x))


def test_std_transformer_block(tmp_path):
    block = randomised(torch.nn.TransformerEncoderLayer(8, 2, 32, activation="gelu", batch_first=True, norm_first=True))
    parts = {"norm1": block.norm1, "norm2": block.norm2, "attention.output": block.self_attn.out_proj}
    parts |= {"feed_forward.up": block.linear1, "feed_forward.down": block.linear2}
    weights = {f"y.{part}.{name}": value for part, module in parts.items() for name, value in module.named_parameters()}
    for kind in ("weight", "bias"):
        thirds = getattr(block.self_attn, f"in_proj_{kind}").chunk(3)
        weights |= {
            f"y.attention.{n}.{kind}": third for n, third in zip(("query", "key", "value"), thirds, strict=True)
        }
    x = torch.randn(2, 5, 8)
    expected = block(x, torch.nn.Transformer.generate_square_subsequent_mask(5))
    check_layer(tmp_path, "y = nn.transformer_block(x, 2, causal = true)", x, weights, expected)


def test_std_parts_of_llama(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
    llama = randomised(transformers.LlamaModel(transformers.LlamaConfig(vocab_size=2, num_hidden_layers=1, **sizes)))
    names = {"input_layernorm": "a", "post_attention_layernorm": "c", "self_attn": "b", "mlp": "d", "norm": "y"}
    names |= {"q": "query", "k": "key", "v": "value", "o": "output"}
    weights = {
        ".".join(
            names.get(word, word) for word in name.removeprefix("layers.0.").replace("_proj", "").split(".")
        ): value
        for name, value in llama.state_dict().items()
    }
    body = """a = nn.rms_norm(x)
        b = x + nn.multi_head_attention(a, 4, causal = true, kv_heads = 2, rotary = true, bias = false)
        c = nn.rms_norm(b)
        d = b + nn.swiglu(c, 24)
        y = nn.rms_norm(d)"""
    x = torch.randn(2, 5, 16)
    check_layer(tmp_path, body, x, weights, llama(inputs_embeds=x).last_hidden_state)


def test_check_describes_every_graph(run):
    Path("scale.tn").write_text(SCALE)
    assert run("check", "scale.tn", "--graph", "scale", "--set", "width=3", "--parameters").stdout.split() == [
        *["meta:", "name", "scale", "graph", "scale", "inputs:", "x", "f32[Rows,", "3]", "outputs:", "y", "f32[Rows,"],
        *["3]", "parameters:", "gain", "f32[3]", "3", "parameters", "(12", "B)"],
    ]
    assert "graph copy" in run("check", "scale.tn").stdout
    assert "one must be chosen" in run.refusal("run", "scale.tn")
    assert "CONST=VALUE" in run.refusal("check", "scale.tn", "--set", "width", status=2)
    assert "not for an ONNX model" in run.refusal("check", "model.onnx", "--graph", "scale")


def test_the_command_and_python_take_the_same_options(run):
    Path("scale.tn").write_text(SCALE)
    x = np.ones((1, 3), np.float32)
    np.save("x.npy", x)
    np.savez("weights.npz", gain=np.array([1, 2, 3], np.float16))
    command = ["run", "scale.tn", "--graph", "scale", "--set", "width=3", "-i", "x.npy", "-o", "y.npy"]

    def from_python(**options):
        return tenon.compile("scale.tn", graph="scale", set={"width": 3}, **options).run({"x": x})["y"]

    run(*command, "--seed", 5)
    assert np.load("y.npy").tolist() == from_python(seed=5).tolist() != from_python().tolist()
    run(*command, "--weights", "weights.npz")
    assert np.load("y.npy").tolist() == from_python(weights=Path("weights.npz")).tolist() == [[1, 2, 3]]
    assert "gain must be f32[2], but is f16[3]" in run.refusal("check", "scale.tn", "--weights", "weights.npz")
    np.save("x.npy", 50 * x)
    assert "scale.tn:5:12: assertion failed: too much\n    assert sum(x)" in run.refusal(*command)


def test_fmt(run):
    Path("more").mkdir()
    Path("more/untidy.tn").write_text("const  n=1 # one")
    Path("broken.th").write_text("Y = (")
    assert "more/untidy.tn: not in the standard layout" in run.refusal("fmt", "--check", "more")
    assert run.refusal("fmt", "broken.th", "more").startswith("broken.th:1:5: error: this '(' is never closed")
    assert Path("broken.th").read_text() == "Y = ("
    assert Path("more/untidy.tn").read_text() == "const n = 1  # one\n"
    run("fmt", "--check", "more/untidy.tn")
    assert run("fmt", "-", input="a=[1 ,2]").stdout == "a = [1, 2]\n"


def test_repl_on_a_pipe(run):
    lines = ["fn f(x) {", "  return x + 1", "}", "x = range(2)", "x = f(x)", "y = nothing", "x[:, none] * x", "2 ^ 10"]
    lines += ["fn f(x) { return x }", "x", "X = Input(-1, 3)", ":type X @ ones(3)", ":plan exp(X)", ":quit", "1"]
    done = run("repl", input="\n".join(lines), status=1)
    assert done.stdout.startswith("i64[2, 2] =\n[[1, 2],\n [2, 4]]\n1024\ni64[2] = [0, 1]\nf32[X.0]\n")
    assert "exp" in done.stdout
    assert "error: unknown name 'nothing'" in done.stderr


def test_repl_edits_lines_and_remembers_them(build, tmp_path):
    def session(keys, answer):
        ours, theirs = pty.openpty()
        environment = {**os.environ, "XDG_STATE_HOME": str(tmp_path), "TERM": "xterm"}
        with subprocess.Popen([build / "tenon", "repl"], stdin=theirs, stdout=theirs, env=environment) as process:
            try:
                for awaited, typed in ((b">>> ", keys), (answer, b"")):
                    seen = b""
                    while awaited not in seen:
                        assert select.select([ours], [], [], 60)[0], seen
                        seen += os.read(ours, 1024)
                    os.write(ours, typed)
            finally:
                process.kill()
        os.close(ours)
        os.close(theirs)

    start_of_line, previous_line = b"\x01", b"\x10"
    session(b"* 7" + start_of_line + b"6 \n", b"42")
    session(previous_line + b" + 1\n", b"43")
