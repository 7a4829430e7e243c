"""Makes this package answer to the name `onnxruntime`."""

import importlib.metadata
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

# The release of ONNX Runtime whose API this follows. Programs compare it with the least that they need.
API_VERSION = "1.32.0"

_NAME = "onnxruntime"
_TOOLS = {f"{_NAME}.{tool}" for tool in ("datasets", "quantization", "tools", "transformers")}


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        files = {"METADATA": f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {API_VERSION}\n", "top_level.txt": _NAME}
        return files.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path


class _Finder(importlib.metadata.DistributionFinder):
    """Finds the tools of ONNX Runtime's own package if it is installed, and else stands in for its metadata."""

    def __init__(self) -> None:
        real = PathFinder.find_spec(_NAME)
        self._folders = list(real.submodule_search_locations or []) if real and real.origin else []

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(fullname, self._folders) if fullname in _TOOLS else None

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[importlib.metadata.Distribution]:
        if not self._folders and (context is None or (context.name or _NAME).lower() == _NAME):
            yield _Distribution()


def install() -> None:
    """From now on in this process, `import onnxruntime` gives `tenon.onnxruntime`. Call it before other imports."""
    package = sys.modules[__name__.rpartition(".")[0]]
    if sys.modules.get(_NAME) is package:
        return
    if sys.modules.get(_NAME) is not None:
        warnings.warn(f"{_NAME} was imported before install(), and its importers keep it", RuntimeWarning, stacklevel=2)
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    # Submodules only gather names, so one that is loaded again under the new name holds the same objects.
    sys.modules[_NAME] = package
