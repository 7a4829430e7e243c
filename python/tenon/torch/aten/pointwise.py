"""Operators on each element. Operands are first brought to the type in which the result is computed."""

import math
import operator
from collections.abc import Callable

import torch

from tenon import _ops as ops
from tenon._ops import Value
from tenon.torch.aten.table import DTYPES, Op, Operand, is_float, lowers


def call(function: str, *operands: Value) -> Value:
    """A scalar function of the IR."""
    return ops.apply(function, operands)


def number(op: Op, x: Operand) -> Value:
    """An operand of arithmetic, which bools take as 0 and 1."""
    return op.tensor(op.tensor(x), "u8") if op.dtype == "bool" else op.tensor(x)


def _unary(names: str, function: Callable[[Value], Value]) -> None:
    lowers(names)(lambda op, x: function(number(op, x)))


def _binary(names: str, function: Callable[[Value, Value], Value]) -> None:
    lowers(names)(lambda op, a, b: function(number(op, a), number(op, b)))


def _plain(name: str) -> None:
    _unary(name, lambda x: call(name, x))


def _rounding(name: str) -> None:
    _unary(name, lambda x: call(name, x) if is_float(x.dtype) else x)


def _comparison(name: str, function: Callable[[Value, Value], Value]) -> None:
    @lowers(f"{name}.Tensor {name}.Scalar")
    def compare(op: Op, a: Value, b: Operand) -> Value:
        examples = (x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in op.node.args)
        stand_ins = (
            0 if isinstance(x, torch.SymInt) else 0.0 if isinstance(x, torch.SymFloat) else x for x in examples
        )
        common = DTYPES[torch.result_type(*stand_ins)]
        return function(op.tensor(a, common), op.tensor(b, common))


def _logical(name: str) -> None:
    lowers(f"logical_{name}")(lambda op, *operands: call(name, *map(op.tensor, operands)))
    overloads = (f"bitwise_{name}.{overload}" for overload in ("default", "Tensor", "Scalar", "Scalar_Tensor"))
    lowers(" ".join(overloads))(lambda op, *operands: call(name, *map(op.tensor, operands)))


for _name in ("abs", "sqrt", "exp", "log", "tanh", "sigmoid", "erf", "sin", "cos"):
    _plain(_name)
for _name in ("floor", "ceil", "round", "trunc"):
    _rounding(_name)
for _name in (
    "relu",
    "silu",
    "expm1",
    "log1p",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "asinh",
    "acosh",
    "atanh",
):
    _unary(_name, getattr(ops, _name))
for _name in ("and", "or", "xor", "not"):
    _logical(_name)
for _name in ("lt", "le", "gt", "ge"):
    _comparison(_name, getattr(operator, _name))
_comparison("eq", ops.is_equal)
_comparison("ne", ops.is_unequal)

_unary("neg", operator.neg)
_unary("reciprocal", lambda x: 1 / x)
_unary("rsqrt", lambda x: 1 / call("sqrt", x))
_unary("log2", lambda x: ops.cast(call("log", ops.cast(x, "f64")) / math.log(2), x.dtype))
_unary("log10", lambda x: ops.cast(call("log", ops.cast(x, "f64")) / math.log(10), x.dtype))
_unary("sign", lambda x: ops.cast(x > 0, x.dtype) - ops.cast(x < 0, x.dtype))
_binary("mul.Tensor mul.Scalar", operator.mul)
_binary("div.Tensor div.Scalar", operator.truediv)
_binary("maximum", ops.maximum)
_binary("minimum", ops.minimum)
_binary("fmax", lambda a, b: ops.where(ops.is_unequal(b, b) | (a > b), a, b))
_binary("fmin", lambda a, b: ops.where(ops.is_unequal(b, b) | (a < b), a, b))
_binary("fmod.Tensor fmod.Scalar", lambda a, b: call("remainder", a, b))
_binary("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", ops.modulo)
for _side, _method in (("left", "__lshift__"), ("right", "__rshift__")):
    _binary(
        f"bitwise_{_side}_shift.Tensor bitwise_{_side}_shift.Tensor_Scalar {_method}.Tensor {_method}.Scalar",
        lambda a, b, side=_side: call(f"shift_{side}", a, b),  # type: ignore[misc]
    )


def scaled(op: Op, x: Operand, factor: Operand) -> Value:
    """`x` times a factor that is usually 1."""
    return number(op, x) if factor == 1 else number(op, x) * number(op, factor)


@lowers("add.Tensor add.Scalar")
def add(op: Op, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return number(op, a) + scaled(op, b, alpha)


@lowers("sub.Tensor sub.Scalar")
def sub(op: Op, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return number(op, a) - scaled(op, b, alpha)


@lowers("prims::fma")
def fma(op: Op, a: Operand, b: Operand, c: Operand) -> Value:
    x, y, z = (number(op, each) for each in (a, b, c))
    return call("fma", x, y, z) if is_float(op.dtype) else x * y + z


@lowers("div.Tensor_mode div.Scalar_mode")
def div(op: Op, a: Operand, b: Operand, *, rounding_mode: str | None) -> Value:
    if rounding_mode == "floor":
        return ops.floor_divide(op.tensor(a), op.tensor(b))
    quotient = op.tensor(a) / op.tensor(b)
    return call("trunc", quotient) if rounding_mode and is_float(op.dtype) else quotient


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(op: Op, base: Operand, exponent: Operand) -> Value:
    known = float(exponent) if isinstance(exponent, int | float) else None
    x = number(op, base)
    if known is not None and is_float(op.dtype) and known in (0.5, -0.5, -1, -2):
        positive = call("sqrt", x) if abs(known) == 0.5 else x if known == -1 else x * x
        return positive if known > 0 else 1 / positive
    return ops.power(x, number(op, exponent), known)


@lowers("round.decimals")
def round_to(op: Op, x: Value, *, decimals: int) -> Value:
    x, scale = op.tensor(x), 10.0 ** abs(decimals)
    return call("round", x * scale) / scale if decimals >= 0 else call("round", x / scale) * scale


@lowers("exp2")
def exp2(op: Op, x: Value) -> Value:
    return power(op, 2.0, x)


@lowers("atan2")
def atan2(op: Op, y: Value, x: Value) -> Value:
    y, x = op.tensor(y), op.tensor(x)
    across, up = call("abs", x), call("abs", y)
    slope = ops.where(ops.is_equal(up, across), ops.cast(up > 0, y.dtype), up / across)
    angle = ops.where(signbit(op, x), math.pi - ops.atan(slope), ops.atan(slope))
    return ops.where(signbit(op, y), -angle, angle)


@lowers("signbit")
def signbit(op: Op, x: Value) -> Value:
    return (ops.bitcast(x, "i" + x.dtype[-2:]) if is_float(x.dtype) else x) < 0


@lowers("copysign.Tensor copysign.Scalar")
def copysign(op: Op, x: Value, sign: Operand) -> Value:
    size = call("abs", op.tensor(x))
    return ops.where(signbit(op, op.tensor(sign)), -size, size)


@lowers("isnan")
def isnan(op: Op, x: Value) -> Value:
    return ops.is_unequal(x, x)


@lowers("isinf")
def isinf(op: Op, x: Value) -> Value:
    return ops.is_equal(call("abs", x), math.inf) if is_float(x.dtype) else ops.is_unequal(x, x)


@lowers("where.self")
def where(op: Op, condition: Value, a: Value, b: Value) -> Value:
    return ops.where(ops.cast(condition, "bool"), op.tensor(a, op.dtype), op.tensor(b, op.dtype))


@lowers("clamp clamp.Tensor")
def clamp(op: Op, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = op.tensor(x) if low is None else ops.maximum(op.tensor(x), op.tensor(low))
    return x if high is None else ops.minimum(x, op.tensor(high))


@lowers("hardtanh")
def hardtanh(op: Op, x: Value, low: Operand = -1, high: Operand = 1) -> Value:
    return clamp(op, x, low, high)


@lowers("gelu")
def gelu(op: Op, x: Value, *, approximate: str = "none") -> Value:
    return ops.gelu_tanh(x) if approximate == "tanh" else ops.gelu(x)


@lowers("leaky_relu")
def leaky_relu(op: Op, x: Value, slope: Operand = 0.01) -> Value:
    return ops.where(x > 0, op.tensor(x), scaled(op, x, slope))


@lowers("elu")
def elu(op: Op, x: Value, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Value:
    below = scaled(op, ops.expm1(scaled(op, x, input_scale)), alpha)
    return scaled(op, ops.where(x > 0, op.tensor(x), below), scale)
