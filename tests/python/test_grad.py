"""Gradients and hints in the language and through tenon.grad, compiled, against PyTorch."""

import io
import platform

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper, numpy_helper

import tenon


@pytest.fixture
def program(tmp_path):
    def write(text):
        (tmp_path / "main.tn").write_text(text)
        return tmp_path / "main.tn"

    return write


def arrays(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def expected(function, inputs):
    tensors = {name: torch.tensor(x, dtype=torch.float64, requires_grad=True) for name, x in inputs.items()}
    slopes = torch.autograd.grad(function(**tensors).sum(), list(tensors.values()))
    return {f"{name}.grad": slope.numpy() for name, slope in zip(inputs, slopes, strict=True)}


def assert_close(results, wanted):
    for name, value in wanted.items():
        np.testing.assert_allclose(results[name], value, atol=3e-5 * np.abs(value).max(), err_msg=name)


def steps(model):
    return [step for region in model.plan(json=True)["regions"] for step in region["steps"]]


LAYERS = {
    "dense": (
        "x: f32[B, T, 70], w: f32[70, 100], v: f32[33, 100]",
        "gelu(layer_norm(x) @ w / 8) @ transpose(v)",
        lambda x, w, v: F.gelu(F.layer_norm(x, [70]) @ w / 8) @ v.T,
        {"x": (3, 301, 70), "w": (70, 100), "v": (33, 100)},
    ),
    "attention": (
        "q: f32[B, 4, T, 16], k: f32[B, 2, T, 16], v: f32[B, 2, T, 16]",
        "attention(q, k, v, causal = true)",
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        {"q": (2, 4, 301, 16), "k": (2, 2, 301, 16), "v": (2, 2, 301, 16)},
    ),
    "images": (
        "x: f32[B, 3, H, W], w: f32[32, 3, 7, 7], v: f32[48, 32, 3, 3], u: f32[16, 48, 3, 3]",
        "conv2d(conv2d(max_pool(relu(conv2d(x, w, stride = 2, padding = 3)), 3, stride = 2, padding = 1), v,"
        " padding = 1), u, stride = 2, padding = 1) / 4000",
        lambda x, w, v, u: (
            F.conv2d(F.conv2d(F.max_pool2d(F.relu(F.conv2d(x, w, None, 2, 3)), 3, 2, 1), v, None, 1, 1), u, None, 2, 1)
            / 4000
        ),
        {"x": (3, 3, 70, 61), "w": (32, 3, 7, 7), "v": (48, 32, 3, 3), "u": (16, 48, 3, 3)},
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_follow_pytorch_with_the_same_bits_on_any_threads_and_target(program, name):
    inputs, formula, function, shapes = LAYERS[name]
    path = program(f"graph g({inputs}) -> (y) {{\n y = sin({formula}) \n}}")
    given = arrays(**shapes)
    results = tenon.grad(path, threads=2, no_fallback=True).run(given)
    assert_close(results, expected(lambda **tensors: function(**tensors).sin(), given))
    again = tenon.grad(path, threads=1, target="x86-64-v3" if platform.machine() == "x86_64" else "native").run(given)
    for output, value in results.items():
        np.testing.assert_array_equal(again[output], value, err_msg=output)


def test_the_gradient_of_attention_needs_memory_linear_in_the_sequence(program):
    path = program("graph g(q: f32[T, 16], k: f32[T, 16]) -> (y) {\n y = attention(q, k, k, causal = true) \n}")
    largest = [
        max(
            np.prod(result["shape"])
            for step in steps(tenon.grad(path, dims={"T": length}))
            for result in step["results"]
        )
        for length in (2048, 8192)
    ]
    assert largest[1] <= 4 * largest[0]


def test_grad_goes_to_any_order_through_repeat_expr_and_branches(program):
    path = program("""
        fn step(x) { return if sum(x) > 0 { sin(x) * x } else { expr("x * sigmoid(x) - rowmax(x)", x) } }
        graph g(x: f32[N]) -> (first, second, third) {
            first = grad(sum(repeat(3, step, x)), x)
            second = grad(sum(first * x), x)
            third = grad(sum(second ^ 2), x)
        }""")
    model = tenon.compile(path)
    for values in ([0.5, -0.25, 1.5], [-2, 0.5, -1, 0.25]):
        y = x = torch.tensor(values, dtype=torch.float64, requires_grad=True)
        for _ in range(3):
            y = y.sin() * y if y.sum() > 0 else y * y.sigmoid() - y.max()
        (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        (second,) = torch.autograd.grad((first * x).sum(), x, create_graph=True)
        (third,) = torch.autograd.grad((second**2).sum(), x)
        wanted = {"first": first.detach().numpy(), "second": second.detach().numpy(), "third": third.numpy()}
        assert_close(model.run({"x": np.float32(values)}), wanted)


def test_a_formula_follows_the_chosen_operand(program):
    formula = "max(x, a) + 2 * abs(x) + 4 * relu(a) + rowmax(x)"
    path = program(f'graph g(x: f32[N], a: f32[N]) -> (y) {{\n y = expr("{formula}", x, a) \n}}')
    results = tenon.grad(path).run({"x": np.float32([0, 1, 1]), "a": np.float32([0, 2, -1])})
    assert results["x.grad"].tolist() == [1, 5, 3]
    assert results["a.grad"].tolist() == [0, 5, 0]


DEEP = """
    fn block(x, w) {{
        {hint}
        y = x + tanh(tanh(x @ w) @ w)
        return y
    }}
    graph g(x: f32[512, 32], w: f32[32, 32]) -> (slope) {{
        slope = grad(sum(repeat(8, block, x, w / 8)), w)
    }}"""


def test_recompute_trades_memory_for_time_and_changes_no_bit(program):
    plain, lean = (tenon.compile(program(DEEP.format(hint=hint))) for hint in ("", "@recompute"))
    assert lean.plan(json=True)["arena_bytes"] < 0.6 * plain.plan(json=True)["arena_bytes"]
    assert "recomputed" in lean.plan()
    assert "recomputed" not in plain.plan()
    given = arrays(x=(512, 32), w=(32, 32))
    np.testing.assert_array_equal(lean.run(given)["slope"], plain.run(given)["slope"])


def test_no_grad_makes_a_constant_but_leaves_the_old_name_its_gradient(program):
    model = tenon.compile(
        program("""graph g(x: f32[N]) -> (slope) {
            @no_grad
            same = x
            @no_grad
            @hint("a \\"note\\"")
            more = exp(x)
            slope = grad(sum(x * same + x * more), x)
        }""")
    )
    x = np.float32([1, 2])
    np.testing.assert_allclose(model.run({"x": x})["slope"], x + np.exp(x), rtol=1e-6)
    assert steps(model)[0]["notes"] == ["backward", "no gradient", 'hint "a \\"note\\""']


def test_preserve_stores_a_value_and_in_place_overwrites_it(program):
    text = "graph g(x: f32[64, 64]) -> (y) {{\n {} \n a = exp(x / 9) \n {} \n b = a * 2 + x \n y = b @ b \n}}"
    hints = [("", ""), ("@preserve", ""), ("@preserve", "@in_place")]
    fused, stored, overwritten = (tenon.compile(program(text.format(*pair))) for pair in hints)
    assert len(steps(stored)) == len(steps(fused)) + 1
    assert steps(stored)[0]["notes"] == ["preserved"]
    assert steps(stored)[0]["placement"] != steps(stored)[1]["placement"]
    assert steps(overwritten)[0]["placement"] == steps(overwritten)[1]["placement"]
    assert steps(overwritten)[1]["notes"] == ["in place"]
    given = arrays(x=(64, 64))
    np.testing.assert_array_equal(overwritten.run(given)["y"], fused.run(given)["y"])


def test_state_is_updated_in_place_only_where_no_one_could_tell(program):
    model = tenon.compile(
        program("""graph g(x: f32[37, 37]) -> (y) {
            state a: f32[37, 37] = zeros()
            state b: f32[37, 37] = zeros()
            a := a / 2 + x
            b := transpose(b) + x
            y = a - b
        }""")
    )
    assert ["in place" in step["notes"] for step in steps(model)] == [True, False, False]
    x = arrays(x=(37, 37))["x"]
    model.run({"x": x})
    np.testing.assert_array_equal(model.run({"x": x})["y"], (x / 2 + x) - (x.T + x))


def test_parameters_and_inner_values_have_gradients_by_name(program):
    path = program("graph g(x: f32[2]) -> (y) {\n param w: f32[2] = ones() \n inner = x * w \n y = inner ^ 2 \n}")
    results = tenon.grad(path, wrt=["w", "inner"], weighted=True).run({"x": [2, 3], "y.grad": [1, 10]})
    assert {name: value.tolist() for name, value in results.items()} == {
        "y": [4, 9],
        "w.grad": [8, 180],
        "inner.grad": [4, 60],
    }
    with pytest.raises(tenon.Error, match=r"no input, weight or value named 'v'; it has 'x', 'w'"):
        tenon.grad(path, wrt="v")
    with pytest.raises(tenon.Error, match=r"there is no output 'z'; the outputs are 'y'"):
        tenon.grad(path, of="z")


def test_small_onnx_weights_are_not_folded_away():
    nodes = [
        helper.make_node("Mul", ["w", "w"], ["square"]),
        helper.make_node("Pow", ["x", "p"], ["power"]),
        helper.make_node("Mul", ["power", "square"], ["y"]),
    ]
    values = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"])] for name in "xy"]
    weights = [numpy_helper.from_array(np.float32(value), name) for name, value in (("w", 3), ("p", 2))]
    model = helper.make_model(helper.make_graph(nodes, "g", *values, weights)).SerializeToString()
    results = tenon.grad(model, wrt=["w", "p"]).run({"x": np.float32([1, 2])})
    assert_close(results, {"w.grad": 30, "p.grad": 36 * np.log(2)})


@pytest.mark.filterwarnings("ignore")
def test_an_exported_lstm_has_the_gradients_of_its_module():
    torch.manual_seed(0)
    module = torch.nn.LSTM(5, 7, bidirectional=True)
    given = arrays(x=(6, 2, 5))
    file = io.BytesIO()
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": [0]}}
    torch.onnx.export(module, (torch.tensor(given["x"]),), file, dynamo=False, **names)
    results = tenon.grad(file.getvalue(), of="y").run(given)
    assert_close(results, expected(lambda x: module.double()(x)[0], given))


def test_a_node_without_a_gradient_is_named(program):
    path = program("graph g(x: f32[4]) -> (y) {\n y = grad(sum(abs(cast(x, complex64))), x) \n}")
    with pytest.raises(tenon.Error, match=r"main.tn:2:\d+: gradients do not pass through complex numbers"):
        tenon.compile(path)


@pytest.mark.parametrize(("inputs", "outputs", "padding"), [(16, 40, 1), (70, 17, 0), (272, 256, 2)])
def test_all_three_products_of_a_convolution_take_winograds_form(program, inputs, outputs, padding):
    signature = f"x: f32[B, {inputs}, H, W], w: f32[{outputs}, {inputs}, 3, 3]"
    path = program(f"graph g({signature}) -> (y) {{\n y = sin(conv2d(x, w, padding = {padding}) / 50) \n}}")
    model = tenon.grad(path, no_fallback=True)
    operations = [name for step in steps(model) for name in step["operations"]]
    assert operations.count("winograd_output") == 2
    assert operations.count("winograd_input") >= 3
    given = arrays(x=(3, inputs, 9, 14), w=(outputs, inputs, 3, 3))
    assert_close(model.run(given), expected(lambda x, w: (F.conv2d(x, w, padding=padding) / 50).sin(), given))
