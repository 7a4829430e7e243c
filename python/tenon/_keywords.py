"""Turning the keywords that several functions share into the options of the core."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

from tenon import _core
from tenon._core import Error
from tenon._operators import Plugin, add_plugins

_Path: TypeAlias = str | os.PathLike[str] | os.PathLike[bytes]


class _SharedOptions(TypedDict, total=False):
    """What compiling, building and training all take. `compile` explains them."""

    threads: int | None
    backend: str
    target: str
    precision: str | None
    quantize: str | None
    dims: Mapping[str, int] | None
    dim: Mapping[str, int] | None
    weights: _Path | None
    graph: str | None
    set: Mapping[str, object] | None
    seed: int
    no_cache: bool
    no_fallback: bool
    plugins: Plugin | Iterable[Plugin]
    plugin: Plugin | Iterable[Plugin]
    disable_pass: str | Iterable[str]
    dump_after: str | Iterable[str]


class _BuildOptions(_SharedOptions, total=False):
    kv_cache: str | None


class _CompileOptions(_BuildOptions, total=False):
    loose_sizes: bool
    parallel: str | None
    memory: int | None
    micro_batches: int | None


def _core_options(job: str, known: type, given: Mapping[str, Any]) -> tuple[_core.Options, _core.ProgramOptions]:
    """What the keywords say of compiling, and of loading. One that the TypedDict `known` lacks is a `TypeError`."""
    for name in given.keys() - known.__annotations__.keys():
        raise TypeError(f"{job} has no option {name!r}; it has {', '.join(known.__annotations__)}")
    options = _core.Options()
    options.threads = _count("threads", given.get("threads") or 0, bits=31)
    options.backend = given.get("backend", "cpu")
    options.target = given.get("target", "native")
    options.precision = given.get("precision") or ""
    options.quantize = given.get("quantize") or ""
    dims = {**(given.get("dim") or {}), **(given.get("dims") or {})}
    options.dims = {name: _count(f"dims[{name!r}]", size, bits=63) for name, size in dims.items()}
    options.no_cache = bool(given.get("no_cache"))
    options.no_fallback = bool(given.get("no_fallback"))
    options.loose_sizes = bool(given.get("loose_sizes"))
    options.disabled_passes = _names(given.get("disable_pass", ()))
    options.dump_after = _names(given.get("dump_after", ()))

    program = _core.ProgramOptions()
    program.weights = os.fsencode(given.get("weights") or "")
    program.graph = given.get("graph") or ""
    program.constants = {name: _spell(value) for name, value in (given.get("set") or {}).items()}
    program.seed = _count("seed", given.get("seed", 0), bits=64)
    program.kv_cache = given.get("kv_cache") or ""
    for spelling in "plugin", "plugins":
        add_plugins(given.get(spelling, ()), options, program)
    return options, program


def _count(option: str, value: int, *, bits: int) -> int:
    count = operator.index(value)
    if not 0 <= count < 2**bits:
        raise Error(f"{option} must be at least 0 and below 2^{bits}, but is {count}")
    return count


def _spell(value: object) -> str:
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
