"""Operators that are written in Python, and handing them and plugins to the compiler."""

import dataclasses
import operator
import os
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tenon import _core

if TYPE_CHECKING:
    import numpy.typing as npt

_Arrays: TypeAlias = "list[npt.NDArray[Any]]"
_Sizes: TypeAlias = Sequence[int | _core.Size | None]


class TensorType(NamedTuple):
    """What a shape rule takes and gives. A size of None depends on the inputs' values."""

    dtype: "npt.DTypeLike"
    shape: _Sizes


@dataclasses.dataclass(frozen=True)
class Operator:
    """An operator for an `extern fn` or for ONNX nodes, which `compile` takes among its `plugins`.

    Each function gets the attributes as keywords. It must have no effects, since it may be called any number of times.

    Attributes:
        name: That of the `extern fn`, or the nodes' `op_type`.
        compute: `compute(*inputs, **attributes)` gives an array, or a tuple of them.
        shape_rule: `shape_rule(*types, **attributes)` gives a `TensorType`, or a tuple of them. Only ONNX needs it.
        gradient: `gradient(inputs, results, gradients, **attributes)` takes three lists of arrays, and gives the
            gradient for the input, or a tuple with one for each. None stands for zeros.
        domain: That of the ONNX nodes.
    """

    name: str
    compute: Callable[..., Any]
    _: dataclasses.KW_ONLY
    shape_rule: Callable[..., TensorType | Sequence[TensorType]] | None = None
    gradient: Callable[..., Any] | None = None
    domain: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.domain, str) or not self.name:
            raise TypeError("an operator needs a name, and its name and domain are strings")
        optional = [function for function in (self.shape_rule, self.gradient) if function is not None]
        if not all(map(callable, [self.compute, *optional])):
            raise TypeError(f"the functions of the operator {self.name!r} must be callable")


Plugin: TypeAlias = str | os.PathLike[str] | os.PathLike[bytes] | Operator


class Callbacks:
    """An operator's functions in the forms in which the extension calls them."""

    def __init__(self, custom: Operator) -> None:
        self._custom = custom
        self.has_shape_rule = custom.shape_rule is not None
        self.has_gradient = custom.gradient is not None

    def compute(self, inputs: _Arrays, attributes: dict[str, Any]) -> Sequence[Any]:
        results = _several(self._custom.compute(*inputs, **attributes))
        if any(result is None for result in results):
            raise TypeError("it gave None instead of an array")
        return results

    def shape_rule(self, inputs: list[tuple[Any, _Sizes]], attributes: dict[str, Any]) -> list[tuple[Any, _Sizes]]:
        """The results' types, each with an empty array for its element type."""
        import numpy as np

        assert self._custom.shape_rule is not None
        given = self._custom.shape_rule(*(TensorType(*pair) for pair in inputs), **attributes)
        types = [given] if isinstance(given, TensorType) else _several(given)
        if not all(isinstance(result, TensorType) for result in types):
            raise TypeError(f"it must give a TensorType or a tuple of them, but gave {given!r}")
        return [(np.empty(0, dtype), [_size(size) for size in shape]) for dtype, shape in types]

    def gradient(self, input_count: int) -> Callable[[_Arrays, dict[str, Any]], Sequence[Any]]:
        def apply(arrays: _Arrays, attributes: dict[str, Any]) -> Sequence[Any]:
            assert self._custom.gradient is not None
            middle = (input_count + len(arrays)) // 2
            parts = arrays[:input_count], arrays[input_count:middle], arrays[middle:]
            return _several(self._custom.gradient(*parts, **attributes))

        return apply


def as_result(value: Any, dtype: "npt.DTypeLike") -> "npt.NDArray[Any]":
    """`value` in the element type, if it is of that kind: float64 does for float32, but a float not for an integer."""
    import numpy as np

    array = np.asarray(value)
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        return array
    converted = array.astype(dtype, copy=False)
    return array if converted.dtype.kind in "iu" and not np.array_equal(array, converted) else converted


def describe_exception(error: BaseException) -> str:
    """The exception on one line, and then the frames of the user's that it came through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    lines = traceback.format_exception_only(error) + traceback.format_list(frames)
    return "".join(lines).rstrip().encode(errors="backslashreplace").decode()


def add_plugins(plugins: Plugin | Iterable[Plugin], options: _core.Options, program: _core.ProgramOptions) -> None:
    """Loads the libraries among `plugins`, and adds what they supply and the operators to the options."""
    for plugin in [plugins] if isinstance(plugins, str | bytes | os.PathLike | Operator) else plugins:
        if isinstance(plugin, Operator):
            _core.add_operator(program, plugin.domain, plugin.name, Callbacks(plugin))
        elif isinstance(plugin, str | bytes | os.PathLike):
            _core.load_plugin(os.fsencode(plugin), options, program)
        else:
            raise TypeError(f"a plugin is a path or a tenon.Operator, but got a {type(plugin).__name__}")


def _several(value: object) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else [value]


def _size(size: int | _core.Size | None) -> _core.Size | None:
    return size if size is None or isinstance(size, _core.Size) else _core.Size(operator.index(size))
