"""What a session says of its model: inputs, outputs and metadata, as the file declares them."""

from collections.abc import Mapping
from dataclasses import dataclass

from tenon import Port, _core
from tenon.onnxruntime._options import SessionOptions

Size = int | str | None


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or an output. A size is a number, a name, or None."""

    name: str
    type: str
    _sizes: tuple[Size, ...]

    @property
    def shape(self) -> list[Size]:
        """A new list each time, since programs fill in its free sizes."""
        return list(self._sizes)

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


class ModelMetadata:
    """The descriptive fields of a model."""

    def __init__(self, interface: _core.Interface) -> None:
        self.producer_name = interface.producer_name
        self.graph_name = interface.graph_name
        self.graph_description = interface.graph_description
        self.domain = interface.domain
        self.description = interface.description
        self.version = interface.version
        self.custom_metadata_map = interface.metadata


def _symbols(declared: _core.Declaration) -> list[int | str]:
    """The input's sizes, with the name that Tenon gives each that has none."""
    return [
        f"{declared.name}.{axis}" if size is None or size in {"", "?", "None", "-1"} else size
        for axis, size in enumerate(declared.shape or [])
    ]


def fixed_sizes(interface: _core.Interface, options: SessionOptions) -> dict[str, int]:
    """The sizes of inputs that the options override, by Tenon's names for them."""
    fixed = {}
    for declared in interface.inputs:
        for symbol, denotation in zip(_symbols(declared), declared.denotations, strict=True):
            if isinstance(symbol, str):
                size = options._sizes_by_name.get(symbol, options._sizes_by_denotation.get(denotation.lower()))
                if size is not None:
                    fixed[symbol] = size
    return fixed


def describe_input(declared: _core.Declaration, fixed: Mapping[str, int]) -> NodeArg:
    """The input as it is declared, but for the sizes that are overridden."""
    pairs = zip(_symbols(declared), declared.shape or [], strict=True)
    return NodeArg(declared.name, declared.type, tuple(fixed.get(str(symbol), size) for symbol, size in pairs))


def describe_output(declared: _core.Declaration, port: Port, inputs: list[NodeArg]) -> NodeArg:
    """The output as it is declared, with what the compiler knows where that says more."""
    if not declared.type.startswith("tensor(") or port.shape is None:
        return NodeArg(declared.name, declared.type, tuple(declared.shape or ()))
    names = {size for argument in inputs for size in argument.shape}
    derived = [size if isinstance(size, int) or size in names else None for size in port.shape]
    sizes = declared.shape or derived
    if len(sizes) == len(derived):
        sizes = [
            known if size is None or isinstance(known, int) else size
            for size, known in zip(sizes, derived, strict=True)
        ]
    return NodeArg(declared.name, declared.type, tuple(sizes))
