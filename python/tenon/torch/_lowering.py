"""Writes the nodes of an FX graph of ATen operators into a graph of Tenon's."""

import operator
from collections.abc import Callable, Set
from typing import Any

import torch
from torch.fx import Node

from tenon import _ops as ops
from tenon._core import Error
from tenon._ops import Graph, Value
from tenon.torch._sizes import SYMBOLIC, Sizes, formula_of
from tenon.torch.aten import TABLE
from tenon.torch.aten.table import DTYPES, Op, Size, UnsupportedError, fit

# These describe the result, as PyTorch's example of it does too.
_DESCRIPTIONS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}


def example_of(node: Node) -> Any:
    """What PyTorch has inferred of the node's value: a tensor without data, a number, or a sequence of those."""
    return node.meta.get("val")


def is_tensor(node: Node) -> bool:
    """Whether the node's value is one tensor."""
    return isinstance(example_of(node), torch.Tensor)


def is_number(node: Node) -> bool:
    """Whether the node's value is a number, perhaps a symbolic one."""
    return isinstance(example_of(node), (*SYMBOLIC, int, float))


def dtype_of(tensor: Any) -> str:
    """The element type of a tensor that Tenon can hold."""
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"a tensor is on the device {tensor.device.type}")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        raise UnsupportedError("a tensor is not a plain array")
    if tensor.dtype not in DTYPES:
        raise UnsupportedError(f"a tensor is of {tensor.dtype}")
    return DTYPES[tensor.dtype]


def source_of(node: Node) -> str:
    """The innermost line of the user's code that led to the node, under its file and number."""
    lines = (node.meta.get("stack_trace") or "").splitlines()
    places = [number for number, line in enumerate(lines) if line.lstrip().startswith("File ")]
    return "\n".join(lines[places[-1] : places[-1] + 2]) if places else ""


class Lowering:
    """A graph that is being written. Its user enters the values of the nodes that come from outside."""

    def __init__(self, leaf: Callable[[Any], Size], random_key: Callable[[Graph], Value]) -> None:
        self.graph = Graph()
        self.sizes = Sizes(leaf)
        self.values: dict[Node, Any] = {}
        self._random_key = random_key
        self._product_types: set[str] = set()

    def lower(self, node: Node) -> None:
        """Gives the node its value, or raises an `UnsupportedError`."""
        if node.target is operator.getitem:
            self.values[node] = self.values[node.args[0]][node.args[1]]
            return
        if node.target not in TABLE:
            raise UnsupportedError("Tenon lacks it")
        row, example = TABLE[node.target], example_of(node)
        examples = example if isinstance(example, tuple | list) else [example]
        tensors = [each for each in examples if each is not None]
        if not tensors:
            raise UnsupportedError("it gives no tensor")
        self.graph.mark(f"node '{node.name}' ({node.target})", source_of(node))
        dtype = dtype_of(tensors[0])
        op = Op(self.graph, node, dtype, list(map(self.sizes.shape, tensors)), lambda: self._random_key(self.graph))
        keywords = {name: value for name, value in node.kwargs.items() if name not in _DESCRIPTIONS}
        try:
            result = row.function(op, *self._argument(node.args), **self._argument(keywords))
            results = result if examples is example else [result]
            fitted = [self._fit(value, each) for value, each in zip(results, examples, strict=True)]
        except Error as error:
            raise UnsupportedError(str(error)) from error
        except TypeError as error:
            if not any(map(is_number, node.all_input_nodes)):
                raise
            raise UnsupportedError("it has a symbolic number where Tenon needs a constant") from error
        self.values[node] = fitted if examples is example else fitted[0]
        if row.multiplies:
            self._product_types.add(op.dtype)
            # Products are written on f32. Where all have operands of bf16, rounding those again changes nothing.
            self.graph.precision = "bf16" if self._product_types == {"bf16"} else "f32"

    def _fit(self, value: Value | None, example: Any) -> Value | None:
        return None if value is None or example is None else fit(value, dtype_of(example), self.sizes.shape(example))

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, Node):
            return self.sizes.scalar(self.graph, example_of(argument)) if is_number(argument) else self.values[argument]
        if isinstance(argument, list | tuple):
            return [self._argument(each) for each in argument]
        if isinstance(argument, dict):
            return {name: self._argument(each) for name, each in argument.items()}
        if isinstance(argument, complex | torch.Tensor):
            raise UnsupportedError(f"it takes a {type(argument).__name__} as a number")
        return self.sizes.scalar(self.graph, argument)


def why_unsupported(node: Node, bound: Set[str] | None = None) -> str | None:
    """The reason why a node cannot be lowered, if any, where a run knows the symbols in `bound`, or else all."""

    def leaf(expression: Any) -> Size:
        if bound is not None and not bound >= {symbol.name for symbol in expression.free_symbols}:
            raise UnsupportedError("a size depends on data")
        try:
            formula_of(expression)
        except NotImplementedError as error:
            raise UnsupportedError(f"it has the size {expression}") from error
        return ops.symbol(str(expression))

    if node.target not in TABLE:
        return "Tenon lacks it"
    trial = Lowering(leaf, lambda graph: graph.stream_key(0))
    try:
        for operand in node.all_input_nodes:
            example = example_of(operand)
            if is_tensor(operand):
                trial.values[operand] = trial.graph.input(operand.name, dtype_of(example), trial.sizes.shape(example))
            elif not is_number(operand):
                return f"it takes a {type(example).__name__}"
        trial.lower(node)
    except UnsupportedError as error:
        return str(error)
    return None
