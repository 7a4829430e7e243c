"""Matrix products, convolution and attention."""

import math
from collections.abc import Sequence
from typing import Any

from tenon import _ops as ops
from tenon._ops import Graph, Value
from tenon.torch.aten.pointwise import scaled
from tenon.torch.aten.table import Op, Operand, UnsupportedError, for_each_axis, gradients_of, lowers


@lowers("mm bmm mv dot", multiplies=True)
def matmul(op: Op, a: Value, b: Value) -> Value:
    return ops.matmul(op.tensor(a), op.tensor(b))


@lowers("addmm addmv baddbmm", multiplies=True)
def addmm(op: Op, bias: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1) -> Value:
    product = scaled(op, matmul(op, a, b), alpha)
    return product if beta == 0 else product + scaled(op, bias, beta)


@lowers("convolution", multiplies=True)
def convolution(
    op: Op,
    x: Value,
    weights: Value,
    bias: Value | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    strides, before, dilations = (for_each_axis(each, x.rank - 2) for each in (strides, padding, dilations))
    extra = for_each_axis(output_padding if transposed else [0], x.rank - 2)
    after = [amount - more for amount, more in zip(before, extra, strict=True)]
    convolve = ops.conv_transpose if transposed else ops.conv
    y = convolve(op.tensor(x), op.tensor(weights), ops.Convolution(strides, dilations, before, after, groups))
    return y if bias is None else y + ops.per_channel(op.tensor(bias), y)


@lowers("convolution_backward", multiplies=True)
def convolution_backward(
    op: Op, seed: Value, x: Value, weights: Value, _sizes: object, *rest: Any
) -> list[Value | None]:
    *attributes, wanted = rest

    def forward(image: Value, filters: Value) -> Value:
        return convolution(op, image, filters, None, *attributes)

    found = gradients_of(forward, seed, [x, weights], wanted)
    return [*found, ops.reduce("add", op.tensor(seed), [0, *range(2, seed.rank)]) if wanted[2] else None]


class Scores:
    """How attention scales and masks the products of queries and keys."""

    def __init__(self, op: Op, q: Value, k: Value, *, is_causal: bool, mask: Value | None, scale: Operand | None):
        self.op = op
        square = [q.shape[-2], k.shape[-2]]
        self.visible = op.graph.iota(square, 1) <= op.graph.iota(square, 0) if is_causal else None
        self.bias = None if mask is None else op.tensor(mask)
        if mask is not None and mask.dtype == "bool":
            self.bias = ops.where(mask, op.tensor(0), -math.inf)
        features = q.shape[-1]
        if scale is None:
            is_fixed = isinstance(features, int) and features > 0
            scale = features**-0.5 if is_fixed else 1 / ops.apply("sqrt", [op.tensor(features)])  # type: ignore[operator]
        self.scale = scale if isinstance(scale, int | float) else op.tensor(scale)

    def attend(self, q: Value, k: Value, v: Value, *, nan_as_zero: bool) -> Value:
        """The composite, with the score as a formula."""
        formula = Graph()
        extras: list[Value] = []

        def extra(value: Value) -> Value:
            extras.append(value)
            return formula.input("", value.dtype, [])

        score = formula.input("", q.dtype, [])
        score = score * (extra(self.scale) if isinstance(self.scale, Value) else self.scale)
        score = score if self.bias is None else score + extra(self.bias)
        formula.output("score", score if self.visible is None else ops.where(extra(self.visible), score, -math.inf))
        k, v = (ops.repeat_heads(x, q.shape[1]) for x in (k, v))
        return ops.attention(q, k, v, formula, extras, nan_as_zero)

    def masked(self, scores: Value) -> Value:
        """Scores with minus infinity for the keys that causality hides."""
        return scores if self.visible is None else ops.where(self.visible, scores, -math.inf)

    def log_sum(self, q: Value, k: Value) -> Value:
        """The logarithm of each softmax's denominator."""
        scores = ops.matmul(q, ops.move_axis(ops.repeat_heads(k, q.shape[1]), -1, -2)) * self.scale
        scores = self.masked(scores if self.bias is None else scores + self.bias)
        return ops.reduce("max", scores, [-1]) - ops.reduce("max", ops.log_softmax(scores, -1), [-1])


@lowers("_scaled_dot_product_flash_attention_for_cpu", multiplies=True)
def attention(
    op: Op,
    q: Value,
    k: Value,
    v: Value,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: Operand | None = None,
) -> tuple[Value, Value]:
    if dropout != 0:
        raise UnsupportedError("it has dropout")
    q, k, v = map(op.tensor, (q, k, v))
    scores = Scores(op, q, k, is_causal=is_causal, mask=attn_mask, scale=scale)
    y = scores.attend(q, k, v, nan_as_zero=False)
    if scores.bias is not None:
        # A query that sees no key gives 0, and any other NaN stays.
        y = ops.where(ops.is_equal(ops.reduce("max", scores.masked(scores.bias), [-1], keep=True), -math.inf), 0, y)
    return y, scores.log_sum(q, k)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward", unread=[4, 5], multiplies=True)
def attention_backward(
    op: Op,
    seed: Value,
    q: Value,
    k: Value,
    v: Value,
    _y: object,
    _log_sum: object,
    _dropout: float,
    is_causal: bool,
    *,
    attn_mask: Value | None = None,
    scale: Operand | None = None,
) -> list[Value | None]:
    scores = Scores(op, q, k, is_causal=is_causal, mask=attn_mask, scale=scale)
    return gradients_of(lambda *xs: scores.attend(*xs, nan_as_zero=attn_mask is not None), seed, [q, k, v])
