"""Turning the keywords that several functions share into the options of the core."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from tenon import _core
from tenon._core import Error

_Path: TypeAlias = str | os.PathLike[str] | os.PathLike[bytes]


def _options(
    target: str, precision: str | None, dims: Mapping[str, int] | None, quantize: str | None, *, no_cache: bool
) -> _core.Options:
    options = _core.Options()
    options.target = target
    options.precision = precision or ""
    options.dims = {name: _count(f"dims[{name!r}]", size, bits=63) for name, size in (dims or {}).items()}
    options.quantize = quantize or ""
    options.no_cache = bool(no_cache)
    return options


def _program_options(
    weights: _Path | None, graph: str | None, constants: Mapping[str, object] | None, seed: int
) -> _core.ProgramOptions:
    program = _core.ProgramOptions()
    program.weights = b"" if weights is None else os.fsencode(weights)
    program.graph = graph or ""
    program.constants = {name: _spell(value) for name, value in (constants or {}).items()}
    program.seed = _count("seed", seed, bits=64)
    return program


def _count(option: str, value: int, *, bits: int) -> int:
    count = operator.index(value)
    if not 0 <= count < 2**bits:
        raise Error(f"{option} must be at least 0 and below 2^{bits}, but is {count}")
    return count


def _spell(value: object) -> str:
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
