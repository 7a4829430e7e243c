"""PyTorch's symbolic numbers, which are SymPy expressions, as Tenon's sizes and as Python code."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

from tenon import _ops as ops
from tenon._ops import Graph, Value
from tenon.torch.aten.table import Size, UnsupportedError

Symbols: TypeAlias = Mapping[str, int]
Formula: TypeAlias = Callable[[Symbols], Any]

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

_SIZE_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": ops.least,
    "Max": ops.greatest,
}
_FLOAT_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: functools.reduce(operator.mul, factors),
    "Min": lambda *values: functools.reduce(ops.minimum, values),
    "Max": lambda *values: functools.reduce(ops.maximum, values),
    "ToFloat": lambda x: x,
    "FloatTrueDiv": operator.truediv,
    "IntTrueDiv": operator.truediv,
    "Pow": lambda *operands: ops.apply("pow", operands),
    "FloatPow": lambda *operands: ops.apply("pow", operands),
    "OpaqueUnaryFn_sqrt": lambda x: ops.apply("sqrt", [x]),
}


def expression_of(number: Any) -> Any:
    """A number of PyTorch's, symbolic or not, as an expression."""
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def names_in(*numbers: Any) -> set[str]:
    """The symbols that the numbers depend on."""
    return {
        symbol.name for number in numbers if isinstance(number, SYMBOLIC) for symbol in number.node.expr.free_symbols
    }


@functools.lru_cache(maxsize=4096, typed=True)
def formula_of(expression: Any) -> Formula:
    """A function that evaluates an expression, or a tuple of them. SymPy itself is too slow to do so in every run."""
    printer = PythonPrinter()
    is_tuple = isinstance(expression, tuple)
    text = "(" + "".join(printer.doprint(each) + "," for each in expression) + ")" if is_tuple else None
    return functools.partial(
        eval, compile(text or printer.doprint(expression), "<size>", "eval"), {"math": math, "torch": torch}
    )


def bindings_of(example: Any) -> Iterator[tuple[str, Callable[[Any], int]]]:
    """The symbols that a value like `example` settles, and how to read each from it."""
    places: list[tuple[Any, Callable[[Any], int]]] = [(example, int)]
    if isinstance(example, torch.Tensor) and example.layout == torch.strided and not example.is_nested:
        places = [(size, operator.methodcaller("size", axis)) for axis, size in enumerate(example.shape)]
        places += [(step, operator.methodcaller("stride", axis)) for axis, step in enumerate(example.stride())]
        places.append((example.storage_offset(), operator.methodcaller("storage_offset")))
    for number, read in places:
        if isinstance(number, torch.SymInt) and number.node.expr.is_Symbol:
            yield number.node.expr.name, read


class Sizes:
    """Translates numbers. `leaf` gives the size for a symbol, or for what Tenon's sizes cannot express."""

    def __init__(self, leaf: Callable[[Any], Size]) -> None:
        self._leaf = leaf
        self._known: dict[Any, Size] = {}

    def size(self, number: Any) -> Size:
        """An int or a SymInt."""
        return number if isinstance(number, int) else self.integer(number.node.expr, number.node.shape_env)

    def shape(self, tensor: Any) -> list[Size]:
        """The sizes of a tensor."""
        return [self.size(size) for size in tensor.shape]

    def scalar(self, graph: Graph, number: Any) -> Size | float | Value:
        """Any number, where a symbolic float becomes a value of f64."""
        if not isinstance(number, SYMBOLIC):
            return number  # type: ignore[no-any-return]
        expression = number.node.expr
        if isinstance(number, torch.SymBool):
            if expression.free_symbols:
                raise UnsupportedError("it takes a condition on sizes")
            return bool(expression)
        if isinstance(number, torch.SymInt):
            return self.size(number)
        return float(expression) if expression.is_number else self._float(graph, expression, number.node.shape_env)

    def define(self, expression: Any, size: Size) -> None:
        """Chooses the size for an expression."""
        self._known[expression] = size

    def integer(self, expression: Any, facts: Any) -> Size:
        """An expression, of whose symbols the ShapeEnv `facts` knows the ranges."""
        if expression.is_Integer:
            return int(expression)
        if expression not in self._known:
            self._known[expression] = self._translate(expression, facts)
        return self._known[expression]

    def _translate(self, expression: Any, facts: Any) -> Size:
        kind, parts = type(expression).__name__, expression.args
        if kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] > 0:
            kind, parts = "Mul", [parts[0]] * int(parts[1])
        # Tenon takes a divisor to be positive.
        is_division = kind.endswith(("Div", "Mod"))
        is_plain = kind in _SIZE_FUNCTIONS and all(part.is_integer for part in parts)
        if is_plain and (not is_division or facts.bound_sympy(parts[1]).lower >= 0):
            return functools.reduce(_SIZE_FUNCTIONS[kind], (self.integer(part, facts) for part in parts))
        if expression.is_nonnegative or facts.bound_sympy(expression).lower >= 0:
            return self._leaf(expression)
        return self._leaf(sympy.Max(expression, 0)) - self._leaf(sympy.Max(-expression, 0))  # No symbol is negative.

    def _float(self, graph: Graph, expression: Any, facts: Any) -> Value:
        if expression.is_number:
            return graph.fill("f64", float(expression))
        if expression.is_integer:
            return ops.cast(graph.size(self.integer(expression, facts)), "f64")
        function = _FLOAT_FUNCTIONS.get(type(expression).__name__)
        if function is None:
            raise UnsupportedError(f"it takes the number {expression}, which only a run knows")
        return function(*(self._float(graph, part, facts) for part in expression.args))
