"""Fourier transforms of each kind of length, against NumPy."""

import numpy as np
import pytest

import tenon
from graphs import noise
from one_node import Fixed, assert_close, assert_like_onnx_runtime, node_model, run_node


def pairs(z, dtype="f4"):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def numbers(x):
    return x[..., 0].astype("c16") + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


# One product; two factors and three; a prime factor beyond the radix; a prime.
@pytest.mark.parametrize("length", [1, 7, 400, 1024, 16000, 2 * 331, 1009])
def test_fixed_lengths(length):
    x = noise(3, length, 2)
    assert_close(run_node("DFT", [x])[0], pairs(np.fft.fft(numbers(x))), 3e-6)
    half = pairs(np.fft.rfft(x[..., 0].astype("f8")))
    assert_close(run_node("DFT", [x[..., :1]], onesided=1)[0], half, 3e-6)
    assert_close(run_node("DFT", [half, Fixed(length)], onesided=1, inverse=1)[0], x[..., :1], 3e-6)


@pytest.mark.parametrize(("inverse", "dtype", "tolerance"), [(0, "f4", 3e-6), (1, "f8", 1e-14)])
def test_one_model_for_every_length(inverse, dtype, tolerance):
    model = node_model("DFT", [np.zeros((1, 1, 2), dtype)], free=(0, 1), inverse=inverse)[0]
    compiled = tenon.compile(model, no_fallback=True)
    for length in [1, 2, 5, 32, 33, 257, 2048, 2049, 9001]:
        x = noise(2, length, 2).astype(dtype)
        want = (np.fft.ifft if inverse else np.fft.fft)(numbers(x))
        assert_close(compiled.run({"x0": x})["y0"], pairs(want, dtype), tolerance)


@pytest.mark.parametrize("length", [20, 48, 600])
def test_cut_or_padded_along_an_inner_axis(length):
    x = noise(2, 33, 5, 1)
    want = pairs(np.fft.ifft(numbers(x), length, 1))
    assert_close(run_node("DFT", [x, Fixed(length)], opset=17, free=(0, 1, 2), inverse=1)[0], want, 3e-6)


@pytest.mark.parametrize(("length", "step", "parts"), [(400, 160, 1), (1024, 256, 1), (30, 7, 2)])
def test_short_time_transform(length, step, parts):
    x = noise(2, 5003, parts)
    window = np.hanning(length).astype("f4")
    frames = np.lib.stride_tricks.sliding_window_view(numbers(x), length, 1)[:, ::step] * window
    want = np.fft.rfft(frames.real) if parts == 1 else np.fft.fft(frames)
    [got] = run_node("STFT", [x, Fixed(step), Fixed(window)], free=(0, 1), onesided=int(parts == 1))
    assert_close(got, pairs(want), 3e-6)


@pytest.mark.parametrize(("bands", "length", "rate"), [(80, 400, 16000), (23, 1024, 22050)])
def test_mel_weights(bands, length, rate):
    edges = [np.array(20, "f4"), np.array(7600, "f4")]
    assert_like_onnx_runtime("MelWeightMatrix", [Fixed(bands), Fixed(length), np.array(rate), *edges])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([noise(2, 4, 3)], "last axis of 1 or 2"),
        ([noise(2, 4, 1), Fixed(0)], "at least one sample"),
        ([noise(2, 4, 1), None, Fixed(-1)], "cannot be the last"),
    ],
)
def test_refusals(inputs, message):
    with pytest.raises(tenon.Error, match=message):
        run_node("DFT", inputs)
