"""Operators that make tensors from nothing, or from another of the same elements."""

from tenon import _ops as ops
from tenon._ops import Value
from tenon.torch.aten.table import Op, Operand, Size, is_float, lowers, widened


@lowers("full full_like fill.Scalar fill.Tensor copy")
def full(op: Op, _like: object, value: Operand, _non_blocking: bool = False) -> Value:
    return ops.broadcast_to(op.tensor(value, op.dtype), op.shape)


@lowers("scalar_tensor")
def scalar_tensor(op: Op, value: Operand) -> Value:
    return op.tensor(value, op.dtype)


@lowers("empty.memory_format empty_strided empty_permuted empty_like new_empty new_empty_strided")
def empty(op: Op, *_layout: object) -> Value:
    return full(op, None, 0)


@lowers("arange.start_step")
def arange(op: Op, start: Operand, _end: Operand, step: Operand = 1) -> Value:
    exact = "f64" if is_float(op.dtype) else "i64"
    steps = op.tensor(op.graph.iota(op.shape, 0), exact) * op.tensor(step, exact)
    return steps if start == 0 else op.tensor(start, exact) + steps


@lowers("prims::iota")
def iota(op: Op, _length: object, *, start: Operand, step: Operand, requires_grad: bool) -> Value:
    return arange(op, start, 0, step)


@lowers("clone lift_fresh_copy _to_copy prims::convert_element_type")
def convert(op: Op, x: Value, _dtype: object = None) -> Value:
    # PyTorch wraps a float that does not fit a narrow integer, where Tenon's cast would saturate.
    return ops.cast(x, "i64") if is_float(x.dtype) and op.dtype in ("u8", "i8", "i16") else x


@lowers("rand rand_like")
def rand(op: Op, _like: object = None) -> Value:
    uniform = ops.random_uniform(op.random_key(), widened(op.dtype), op.shape)
    steps = {"bf16": 2**8, "f16": 2**11}.get(op.dtype)  # Rounding to the nearest could give 1.
    return ops.apply("floor", [uniform * steps]) / steps if steps else uniform


@lowers("randn randn_like")
def randn(op: Op, _like: object) -> Value:
    return ops.random_normal(op.random_key(), widened(op.dtype), op.shape)


@lowers("randperm")
def randperm(op: Op, count: Size) -> Value:
    return ops.sort(ops.random_uniform(op.random_key(), "f64", op.shape), 0, count, descending=False)[1]


def chance(op: Op, probability: Operand) -> Value:
    """Bools of the result's shape, each true with that probability."""
    return ops.random_uniform(op.random_key(), "f32", op.shape) < op.tensor(probability, "f32")


@lowers("bernoulli.p")
def bernoulli(op: Op, _like: Value, probability: Operand) -> Value:
    return chance(op, probability)


@lowers("native_dropout")
def dropout(op: Op, x: Value, p: Value | float, train: bool | None) -> tuple[Value, Value]:
    if train is False:
        return x, ops.broadcast_to(op.tensor(True, "bool"), op.shape)
    kept = chance(op, 1 - p)
    return op.tensor(x) * op.tensor(kept) * op.tensor(0 if p == 1 else 1 / (1 - p)), kept
