"""What the tests of the GPU back ends share: which of them this machine has, and programs."""

import functools
import os

import pytest

import tenon
from graphs import model_of

FLAT = """Image = Input(1, 2, 10, 10)
Filters = Input(3, 2, 3, 3)
Head = Input(48, 5)
Pooled = MaxPool(ReLU(Conv2D(Image, Filters)))
Scores = Add(MatMul(Reshape(Pooled, 1, 48), Head), Constant(0.5, 1, 5))
Result = Output(Softmax(Scores))
"""

DIGITS = """import "std/nn" as nn

fn block(x: f32[.., Width]) -> f32[.., Width] uses param, random {
    normed = nn.rms_norm(x)
    up = gelu(nn.linear(normed, 2 * Width))
    down = nn.linear(dropout(up, p = 0.1), Width)
    return x + down
}

graph classify(pixels: f32[Batch, 64]) -> (logits: f32[Batch, 10]) {
    stem = nn.linear(pixels / 16, 64)
    blocks = repeat(2, block, stem)
    logits = nn.linear(blocks, 10)
}
"""

GATE = """graph gate(x: f32[Rows, Width], a: f32[Rows, Width]) -> (y: f32[Rows, Width], slope: f32[Rows, Width]) {
    y = expr("x * sigmoid(1.702 * a) / sqrt(rowmean(x^2) + 1e-6)", x, a)
    slope = grad(sum(y), x)
}
"""

CHAIN = """graph chain(x: f32[Rows, 48]) -> (y: f32[Rows, 48]) {
    param first: f32[48, 48] = xavier_uniform
    param second: f32[48, 48] = xavier_uniform
    y = tanh(x @ first) @ second
}
"""


@functools.cache
def absence_of(backend):
    """Why the back end cannot run here, or nothing."""
    try:
        tenon.compile(model_of("(float[1] x) => (float[1] y) { y = Neg(x) }"), backend=backend)
    except tenon.Error as error:
        if backend in os.environ.get("TENON_TEST_GPUS", ""):
            raise
        return str(error)
    return ""


def need(backend):
    """Skips the test unless the back end runs here."""
    if absence_of(backend):
        pytest.skip(absence_of(backend))
    return backend
