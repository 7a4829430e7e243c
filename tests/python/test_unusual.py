"""Runs that break what the compiler assumed, and graphs of extreme proportions."""

import ctypes
import platform
from pathlib import Path

import numpy as np
import pytest

import tenon
from graphs import assert_agrees, checked, feeds_for, model_of, noise, steps_of

FLUSH_TO_ZERO = 0x8040  # The bits of MXCSR for results and for operands.
WEIGHT = noise(64, 64)
SHIFTED = model_of(
    """(float[n,64] x, float[m,64] z, float[64] bias) => (float[] y) {
        a = Add(x, z)  b = Mul(a, bias)  y = MatMul(b, w) }""",
    w=WEIGHT,
    bias=noise(64),
)
USUAL = {"x": noise(3, 64), "z": noise(3, 64, seed=1)}
DEPARTURES = [{"z": noise(1, 64)}, {"x": noise(1, 64)}, {"bias": noise(64, seed=1)}]


@pytest.mark.parametrize("departure", DEPARTURES)
def test_an_unusual_run_is_compiled_once(departure):
    compiled = tenon.compile(SHIFTED, no_cache=True)
    counts = []
    for feeds in USUAL, USUAL | departure, USUAL, USUAL | departure:
        assert_agrees(SHIFTED, compiled, feeds)
        counts.append(compiled.stats.compiled)
    assert compiled.stats.kernels == counts[0] < counts[1] == counts[3]


def test_sizes_that_do_not_broadcast_are_refused():
    compiled = tenon.compile(SHIFTED)
    with pytest.raises(tenon.Error, match=r"node 'a' \(Add\)"):
        compiled.run(USUAL | {"z": noise(2, 64)})
    assert_agrees(SHIFTED, compiled, USUAL)


def test_only_an_unusual_run_needs_the_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(SHIFTED)
    compiled = tenon.compile(path)
    path.write_bytes(b"gone")
    for departure in DEPARTURES:
        with pytest.raises(tenon.Error, match="file has changed"):
            compiled.run(USUAL | departure)
    assert_agrees(SHIFTED, compiled, USUAL)


def test_a_model_whose_sizes_can_never_be_equal():
    text = """(float[n,2] a, float[m,2] b) => (float[] y, float[] z) {
        y = Add(a, b)  longer = Concat<axis=0>(a, row)  z = Concat<axis=1>(longer, b) }"""
    checked(model_of(text, row=noise(1, 2)), n=1, m=2)


def test_random_inputs_for_a_mask_over_the_past_and_the_new(cli):
    text = (
        "(float[past] a, float[new] b, float[all] mask) => (float[] y) { c = Concat<axis=0>(a, b)  y = Add(c, mask) }"
    )
    Path("model.onnx").write_bytes(model_of(text))
    assert "f32[5]" in cli("run", "model.onnx", "--dim", "past=3", "--dim", "new=2").stdout


@pytest.mark.parametrize(
    ("inputs", "nodes"),
    [
        ("float[a,b] x, float[b,c] w", "y = MatMul(x, w)"),
        ("float[a,b] x, float[b,c] w", "p = MatMul(x, w)  y = Pad(p, rows)"),
        ("float[a,8] q, float[8,b] k, float[b,8] v", "s = MatMul(q, k)  w = Softmax(s)  y = MatMul(w, v)"),
        ("float[a,b] x, float[a,c] z", "j = Concat<axis=1>(x, z)  y = ReduceSum(j, last)"),
    ],
)
def test_sizes_of_0_and_1_at_run_time(inputs, nodes):
    model = model_of(f"({inputs}) => (float[] y) {{ {nodes} }}", rows=[1, 0, 2, 0], last=[-1])
    compiled = tenon.compile(model)
    for a, b, c in np.ndindex(3, 3, 3):
        assert_agrees(model, compiled, feeds_for(compiled, a=a, b=b, c=c))


def chain(shape, length, link, **constants):
    """`link`, which makes {y} from {x}, `length` times over."""
    nodes = "  ".join(link.format(x=f"x{number}", y=f"x{number + 1}") for number in range(length))
    return model_of(f"(float[{shape}] x0) => (float[] x{length}) {{ {nodes} }}", **constants)


def test_a_very_long_chain_is_a_few_kernels_used_again():
    assert checked(chain("n", 10_000, "{y} = Add({x}, x0)"), n=3).stats.kernels <= 3


def test_shuffle_upon_shuffle():
    checked(chain("6, 35", 24, "{y}t = Transpose({x})  {y} = Reshape({y}t, sizes)", sizes=[6, 35]))


def test_shuffle_upon_shuffle_of_a_weight():
    nodes = "  ".join(f"t{n} = Transpose(w{n})  w{n + 1} = Reshape(t{n}, sizes)" for n in range(12))
    text = f"(float[2,60] x) => (float[] y) {{ {nodes}  y = MatMul(x, w12) }}"
    checked(model_of(text, w0=noise(60, 77), sizes=[60, 77]))


@pytest.mark.parametrize("size", [3, 100])
def test_slice_upon_slice_of_an_unknown_size(size):
    compiled = checked(chain("n", 40, "{y} = Slice({x}, second, last)", second=[1], last=[-1]), n=size)
    assert len(compiled.plan()) < 100_000


def test_a_concat_of_very_many_parts_is_a_few_kernels_used_again():
    names = [f"part{number}" for number in range(1100)]
    nodes = "  ".join(f"{name} = Add(x, {name}_bias)" for name in names)
    biases = {f"{name}_bias": noise(3, seed=seed) for seed, name in enumerate(names)}
    text = f"(float[n,3] x) => (float[] y) {{ {nodes}  y = Concat<axis=1>({', '.join(names)}) }}"
    compiled = checked(model_of(text, **biases), n=2)
    assert compiled.stats.kernels <= 4 < len(steps_of(compiled))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the layout of fenv_t is that of x86-64")
def test_flush_to_zero_has_no_effect_and_is_left_as_found():
    model = model_of("(float[n] x) => (float[] y) { c = Add(tiny, tiny)  y = Add(x, c) }", tiny=1e-40)
    x = np.full(100_000, 1e-40, "f4")
    wanted = (x + (x + x)).tobytes()
    libm = ctypes.CDLL("libm.so.6")
    before, flushing, after = ((ctypes.c_uint32 * 8)() for _ in range(3))
    libm.fegetenv(before)
    flushing[:] = [*before[:7], before[7] | FLUSH_TO_ZERO]
    libm.fesetenv(flushing)
    try:
        flushed = (x + x).tobytes()
        result = tenon.compile(model, threads=2).run({"x": x})["y"]
        libm.fegetenv(after)
    finally:
        libm.fesetenv(before)
    assert not any(flushed)
    assert result.tobytes() == wanted
    assert after[7] & FLUSH_TO_ZERO == FLUSH_TO_ZERO
