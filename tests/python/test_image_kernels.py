"""What joins a convolution's kernel, and that reading across rows needs no gather."""

from pathlib import Path

import numpy as np
import pytest

import tenon
from graphs import assert_agrees, checked, feeds_for, generators_of, model_of, noise, steps_of

# The first convolution leaves channels last, and the result is wanted in that order.
IMAGE = "(float[n, 5, h, w] x) => (float[] y) {{ a = Conv(x, first)  {}  y = Transpose<perm = [0, 2, 3, 1]>(z) }}"


def inner_steps(nodes, **constants):
    """The generator and the operations of each step that `nodes` add between `a` and `z`."""
    compiled = checked(model_of(IMAGE.format(nodes), first=noise(40, 5, 1, 1), **constants), n=2, h=5, w=9)
    return [(step["generator"], set(step["operations"])) for step in steps_of(compiled)[2:]]


def test_a_gate_is_applied_as_the_next_product_reads():
    nodes = "m = GlobalAveragePool(a)  s = Conv(m, k)  g = Sigmoid(s)  b = Mul(a, g)  z = Conv(b, k)"
    steps = inner_steps(nodes, k=noise(40, 40, 1, 1))
    assert [generator for generator, _ in steps] == ["loops", "loops", "contraction", "contraction"]
    assert "multiply" in steps[-1][1]


@pytest.mark.parametrize("parts", [2, 24])
def test_a_concat_and_its_norm_are_computed_as_the_next_product_reads(parts):
    channels = 21 + 40 * (parts - 1)
    nodes = f"""b = Conv(a, k)  c = Concat<axis = 1>(b{", a" * (parts - 1)})
        d = BatchNormalization(c, v, v, v, v)  e = Relu(d)  z = Conv(e, last)"""
    steps = inner_steps(nodes, k=noise(21, 40, 1, 1), v=1 + noise(channels) ** 2, last=noise(96, channels, 1, 1))
    assert [generator for generator, _ in steps] == ["contraction", "contraction"]
    assert {"concat", "max"} <= steps[-1][1]


def test_an_activation_stays_with_the_filter_before_it():
    nodes = "b = Conv<group = 40>(a, d)  c = Relu(b)  z = Conv(c, k)"
    filtering, product = inner_steps(nodes, d=noise(40, 1, 3, 3), k=noise(8, 40, 1, 1))
    assert "max" in filtering[1] - product[1]


def test_winograd_reads_a_concat_in_place_and_a_resized_image_from_memory():
    nodes = """b = Resize<mode = "linear">(a, , twice)  c = Resize(a, , twice)  d = Concat<axis = 1>(b, c)
        z = Conv(d, k)"""
    steps = inner_steps(nodes, twice=[1.0, 1, 2, 2], k=noise(16, 80, 3, 3))
    transform = next(operations for generator, operations in steps if generator == "winograd")
    assert "concat" in transform
    assert not {"multiply", "divide", "floor"} & transform


@pytest.mark.parametrize(
    ("filters", "generators"), [(70, ["winograd"]), (200, ["winograd", "contraction", "winograd"])]
)
def test_winograd_is_one_kernel_while_its_weights_fit_the_cache(filters, generators):
    steps = inner_steps("b = Conv<pads = [1, 1, 1, 1]>(a, k)  z = Relu(b)", k=noise(filters, 40, 3, 3))
    assert [generator for generator, _ in steps] == generators


def test_winograd_has_the_same_bits_as_one_kernel_and_as_three():
    model = model_of("(float[2, 24, h, w] x) => (float[] y) { y = Conv(x, k) }", k=noise(19, 24, 3, 3))
    joined, apart = tenon.compile(model), tenon.compile(model, dims={"h": 15, "w": 23})
    assert generators_of(joined).count("winograd") < generators_of(apart).count("winograd")
    feeds = {"x": noise(2, 24, 15, 23)}
    assert joined.run(feeds)["y"].tobytes() == apart.run(feeds)["y"].tobytes()


def test_a_norm_before_a_narrow_product_stays_whole():
    text = "(float[n, 64] x) => (float[] y) { a = LayerNormalization(x, v, v)  y = MatMul(a, k) }"
    assert generators_of(checked(model_of(text, v=noise(64), k=noise(64, 32)), n=9)) == ["loops", "contraction"]


def test_large_groups_are_read_where_they_lie():
    steps = inner_steps("z = Conv<group = 2, pads = [1, 1, 1, 1]>(a, k)", k=noise(32, 20, 3, 3))
    assert [generator for generator, _ in steps] == ["contraction"]


def test_filters_of_several_sizes_share_one_padded_image():
    nodes = "b = Conv<pads = [2, 0, 2, 0]>(a, tall)  c = Conv<pads = [1, 4, 0, 2]>(a, wide)  z = Add(b, c)"
    steps = inner_steps(nodes, tall=noise(8, 40, 5, 1), wide=noise(8, 40, 2, 7))
    assert [generator for generator, _ in steps] == ["contraction"] * 2


def test_a_group_norm_stores_only_its_statistics():
    compiled = checked(
        model_of(
            IMAGE.format("b = GroupNormalization<num_groups = 10>(a, v, v)  z = Conv(b, k)"),
            first=noise(40, 5, 1, 1),
            v=noise(40),
            k=noise(600, 40, 1, 1),
        ),
        n=2,
        h=5,
        w=9,
    )
    images = [step for step in steps_of(compiled) if {"h", "w"} <= set(step["results"][0]["shape"])]
    assert [step["generator"] for step in images] == ["loops", "contraction"] * 2


def test_large_weights_are_not_copied_to_take_a_scale():
    nodes = "b = Conv(a, k)  z = BatchNormalization(b, v, v, v, v)"
    steps = inner_steps(nodes, k=noise(1000, 40, 1, 1), v=1 + noise(1000) ** 2)
    assert steps == [("contraction", {"packed_contract", "fma"})]


def kernels_of(cli, model, target):
    Path("model.onnx").write_bytes(model)
    text = cli("emit", "kernel", "model.onnx", "--target", target).stdout
    assert "store" in text
    return text


@pytest.mark.parametrize(("groups", "inputs", "filters"), [(8, 4, 4), (5, 8, 8), (7, 2, 1), (9, 1, 2), (6, 3, 4)])
def test_small_groups_go_along_the_lanes(cli, groups, inputs, filters):
    text = f"(float[n, {groups * inputs}, h, w] x) => (float[] y) {{ y = Conv<group = {groups}>(x, k) }}"
    model = model_of(text, k=noise(groups * filters, inputs, 3, 3))
    assert set(generators_of(checked(model, n=2, h=5, w=21))) == {"loops"}
    for target in "x86-64-v3", "x86-64-v4":
        assert "gather" not in kernels_of(cli, model, target)


def test_a_filter_has_the_same_bits_unrolled_and_as_a_loop():
    model = model_of("(float[1, 24, 40] x, float[24, 1, taps] k) => (float[] y) { y = Conv<group = 24>(x, k) }")
    feeds = {"x": noise(1, 24, 40), "k": noise(24, 1, 7)}
    unrolled = tenon.compile(model, dims={"taps": 7}).run(feeds)["y"]
    assert unrolled.tobytes() == tenon.compile(model).run(feeds)["y"].tobytes()


def test_a_nan_stays_in_its_group():
    model = model_of("(float[1, 32, 3, 3] x) => (float[] y) { y = Conv<group = 8>(x, k) }", k=noise(32, 4, 3, 3))
    x = noise(1, 32, 3, 3)
    x[0, 5] = np.nan
    assert np.flatnonzero(np.isnan(tenon.compile(model).run({"x": x})["y"])).tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("dtype", "shape", "order"),
    [
        ("float", "a, b, c", "0, 2, 1"),
        ("float", "a, b, c", "2, 0, 1"),
        ("float", "a, 3, c", "0, 2, 1"),
        ("float", "a, b, 3", "0, 2, 1"),
        ("double", "a, 2, c", "0, 2, 1"),
        ("float16", "a, b, c", "2, 1, 0"),
        ("bool", "a, b, c", "0, 2, 1"),
    ],
)
def test_a_transposing_copy_turns_vectors_in_registers(cli, dtype, shape, order):
    model = model_of(f"({dtype}[{shape}] x) => ({dtype}[] y) {{ y = Transpose<perm = [{order}]>(x) }}")
    compiled = tenon.compile(model)
    for a, b, c in (1, 1, 1), (2, 300, 83), (17, 16, 1100), (3, 0, 5):
        x = feeds_for(compiled, a=a, b=b, c=c)["x"]
        expected = x.transpose([int(axis) for axis in order.split(",")])
        np.testing.assert_array_equal(compiled.run({"x": x})["y"], expected, strict=True)
    assert "gather" not in kernels_of(cli, model, "x86-64-v4")


@pytest.mark.parametrize("step", [-2, -1, 2, 3])
def test_a_short_stride_is_read_by_shuffles(cli, step):
    bounds = {"start": [1 if step > 0 else -1], "end": [step * 1000], "axis": [1], "step": [step]}
    model = model_of("(float[3, 150] x) => (float[] y) { y = Slice(x, start, end, axis, step) }", **bounds)
    assert_agrees(model, tenon.compile(model), {"x": noise(3, 150)})
    assert "gather" not in kernels_of(cli, model, "x86-64-v4")
