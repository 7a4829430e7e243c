"""Which kernels a model becomes, and that its bits do not depend on what shares a run with it."""

import os
from pathlib import Path

import numpy as np
import pytest

import tenon
from graphs import checked, feeds_for, generators_of, model_of, noise, steps_of

GOLDEN = Path(__file__).parent / "golden"


def layer(x, y):
    """One layer of a BERT with two heads of 16, and weights of its own."""
    text = ""
    for part, order in ("q", "0,2,1,3"), ("k", "0,2,3,1"), ("v", "0,2,1,3"):
        text += f"""@{part}0 = MatMul({x}, @w{part})  @{part}1 = Add(@{part}0, @b{part})
            @{part}2 = Reshape(@{part}1, split)  @{part} = Transpose<perm=[{order}]>(@{part}2)  """
    text += f"""@products = MatMul(@q, @k)  @scaled = Div(@products, four)  @scores = Add(@scaled, penalty)
        @weights = Softmax(@scores)  @heads = MatMul(@weights, @v)
        @tokens = Transpose<perm=[0,2,1,3]>(@heads)  @joined = Reshape(@tokens, join)
        @out0 = MatMul(@joined, @wo)  @out1 = Add(@out0, @bo)  @out = Add(@out1, {x})
        @normal = LayerNormalization(@out, @gain, @shift)
        @up0 = MatMul(@normal, @wu)  @up1 = Add(@up0, @bu)  @up = Gelu(@up1)
        @down0 = MatMul(@up, @wd)  @down1 = Add(@down0, @bd)  {y} = Add(@down1, @normal)  """
    shapes = dict.fromkeys(["wq", "wk", "wv", "wo"], (32, 32)) | {"wu": (32, 64), "bu": (64,), "wd": (64, 32)}
    shapes |= dict.fromkeys(["bq", "bk", "bv", "bo", "bd", "gain", "shift"], (32,))
    weights = {f"{y}_{name}": noise(*shape, seed=seed) / 6 for seed, (name, shape) in enumerate(shapes.items())}
    return text.replace("@", f"{y}_"), weights


def encoder(layers, mask="batch, length"):
    text = "kept = Unsqueeze(mask, axes)  dropped = Sub(one, kept)  penalty = Mul(dropped, lowest)  "
    constants = {"split": [0, 0, 2, 16], "join": [0, 0, 32], "axes": [1, 2], "four": 4.0, "one": 1.0, "lowest": -3e38}
    for number in range(layers):
        nodes, weights = layer(f"x{number}", f"x{number + 1}")
        text += nodes
        constants |= weights
    ports = f"(float[batch, length, 32] x0, float[{mask}] mask) => (float[batch, length, 32] x{layers})"
    return model_of(f"{ports} {{ {text} }}", **constants)


@pytest.fixture(scope="module")
def deep():
    return tenon.compile(encoder(3), no_fallback=True)


@pytest.mark.parametrize(("name", "command"), [("layer.ir", ["emit", "ir"]), ("layer.plan", ["plan"])])
def test_golden(cli, name, command):
    """TENON_UPDATE=1 rewrites the files."""
    Path("layer.onnx").write_bytes(encoder(1))
    text = cli(*command, "layer.onnx", "--target", "x86-64-v3", "--threads", 2).stdout
    if "TENON_UPDATE" in os.environ:
        (GOLDEN / name).write_text(text)
    assert text == (GOLDEN / name).read_text()


@pytest.mark.parametrize("mask", ["batch, length", "mask_batch, mask_length"])
def test_a_layer_is_six_steps(mask):
    compiled = tenon.compile(encoder(1, mask))
    steps = steps_of(compiled)[-6:]
    assert generators_of(compiled)[-6:] == ["contraction", "attention", "contraction", "loops", *["contraction"] * 2]
    assert generators_of(compiled)[:-6] == ["loops"], "only the mask is prepared"
    assert steps[0]["results"][0]["shape"][-1] >= 3 * 32, "q, k and v are one product"
    assert [step["operations"].count("add") for step in (steps[2], steps[5])] == [2, 2], "a bias and a residual"
    assert {"add", "erf"} <= set(steps[4]["operations"])


def test_equal_layers_share_their_kernels(deep):
    kernels = [step["kernel"] for step in steps_of(deep)[1:]]
    assert kernels == kernels[:6] * 3
    assert deep.stats.kernels == 1 + len(set(kernels))


def test_layers_keep_their_values():
    checked(encoder(2), batch=2, length=7)


def test_the_arena_is_linear_in_the_length_and_does_not_grow_with_depth():
    def arena(layers, length):
        return tenon.compile(encoder(layers), dims={"batch": 1, "length": length}).plan(json=True)["arena_bytes"]

    assert arena(2, 4096) == 8 * arena(2, 512) == 8 * arena(4, 512)


def test_a_sample_has_the_same_bits_alone_and_in_a_batch(deep):
    x = noise(5, 43, 32)
    together = deep.run({"x0": x, "mask": np.ones((5, 43), "f4")})["x3"]
    for sample in range(5):
        alone = deep.run({"x0": x[sample : sample + 1], "mask": np.ones((1, 43), "f4")})["x3"]
        assert alone.tobytes() == together[sample].tobytes()


@pytest.mark.parametrize("length", [1, 7, 16, 128, 131])
def test_masked_padding_at_the_end_changes_no_bit(deep, length):
    x = noise(1, 260, 32)
    mask = (np.arange(260) < length).astype("f4")[None]
    padded = deep.run({"x0": x, "mask": mask})["x3"]
    assert padded[:, :length].tobytes() == deep.run({"x0": x[:, :length], "mask": mask[:, :length]})["x3"].tobytes()


ATTENTION_FORMS = {
    "scaled after": "p = MatMul(q, k)  t = Div(p, three)  s = Add(t, bias)  w = Softmax(s)  y = MatMul(w, v)",
    "scaled before, with a NaN guard": """a = Mul(q, three)  b = Div(k, three)  p = MatMul(a, b)  s = Add(p, bias)
        e = Softmax(s)  bad = IsNaN(e)  w = Where(bad, zero, e)  y = MatMul(w, v)""",
    "a mask of bools": """p = MatMul(q, k)  open = Less(zero, bias)  s = Where(open, p, lowest)  w = Softmax(s)
        y = MatMul(w, v)""",
    "heads in the batch": """a = Reshape(q, rows)  b = Reshape(k, columns)  c = Reshape(v, rows)  p = MatMul(a, b)
        t = Reshape(p, square)  u = Add(t, bias)  s = Reshape(u, flat)  w = Softmax(s)  y = MatMul(w, c)""",
    "a softmax of flattened rows": """p = MatMul(q, k)  s = Add(p, bias)  f = Flatten<axis=3>(s)  e = Softmax(f)
        w = Reshape(e, square)  y = MatMul(w, v)""",
    "capped scores": "p = MatMul(q, k)  t = Tanh(p)  s = Mul(t, three)  w = Softmax(s)  y = MatMul(w, v)",
    "softmax written out": """s = MatMul(q, k)  top = ReduceMax(s, last)  d = Sub(s, top)  e = Exp(d)
        total = ReduceSum(e, last)  w = Div(e, total)  y = MatMul(w, v)""",
}
NOT_ATTENTION = {
    "softmax over the queries": "s = MatMul(q, k)  w = Softmax<axis=2>(s)  y = MatMul(w, v)",
    "transposed weights": "s = MatMul(q, k)  e = Softmax(s)  w = Transpose<perm=[0,1,3,2]>(e)  y = MatMul(w, v)",
    "transposed scores": "p = MatMul(q, k)  s = Transpose<perm=[0,1,3,2]>(p)  w = Softmax(s)  y = MatMul(w, v)",
    "weights masked afterwards": "s = MatMul(q, k)  e = Softmax(s)  w = Mul(e, bias)  y = MatMul(w, v)",
}


def attention(nodes):
    ports = "(float[n,2,5,8] q, float[n,2,8,5] k, float[n,2,5,8] v, float[n,1,5,5] bias) => (float[] y)"
    shapes = {"rows": [-1, 5, 8], "columns": [-1, 8, 5], "square": [-1, 2, 5, 5], "flat": [-1, 5, 5]}
    return model_of(f"{ports} {{ {nodes} }}", three=3.0, zero=0.0, lowest=-3e38, last=[-1], **shapes)


@pytest.mark.parametrize("form", ATTENTION_FORMS)
def test_each_form_of_attention_is_one_kernel(form):
    generators = generators_of(checked(attention(ATTENTION_FORMS[form]), n=3))
    assert generators[-1] == "attention"
    assert generators[:-1] in ([], ["loops"]), "at most the mask is prepared"


@pytest.mark.parametrize("form", NOT_ATTENTION)
def test_what_only_looks_like_attention_is_left(form):
    assert "attention" not in generators_of(checked(attention(NOT_ATTENTION[form]), n=3))


def test_a_division_by_zero_in_a_score_is_an_error():
    compiled = tenon.compile(
        attention("""p = MatMul(q, k)  a = Cast<to=6>(p)  b = Cast<to=6>(bias)  c = Div(a, b)  s = Cast<to=1>(c)
            w = Softmax(s)  y = MatMul(w, v)""")
    )
    with pytest.raises(tenon.Error, match="division by zero"):
        compiled.run(feeds_for(compiled, n=1))


@pytest.mark.parametrize("node", ["LayerNormalization(sum, gain, gain)", "Softmax(sum)", "LogSoftmax(sum)"])
def test_a_norm_is_one_kernel(node):
    model = model_of(f"(float[n,40] a, float[n,40] b) => (float[] y) {{ sum = Add(a, b)  y = {node} }}", gain=noise(40))
    assert generators_of(checked(model, n=3)) == ["loops"]


def test_nothing_runs_between_convolutions():
    nodes = "".join(f"c{n} = Conv<pads=[1,1,1,1]>(x{n}, w{n}, b)  x{n + 1} = Relu(c{n})  " for n in range(3))
    weights = {f"w{n}": noise(8, 8, 3, 3, seed=n) for n in range(3)}
    model = model_of(f"(float[n,8,9,11] x0) => (float[] x3) {{ {nodes} }}", b=noise(8), **weights)
    assert generators_of(checked(model, n=2)) == ["loops", *["contraction"] * 3, "loops"]
