"""Finding a language model's files, here or on the Hugging Face Hub."""

import importlib
import json
import os
import re
from pathlib import Path
from typing import Any

from tenon import _core
from tenon._core import Error

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(/(?P<file>.+\.gguf))?")
_TEXT_FILES = ["generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"]
_MOST_SETTINGS_BYTES = 10_000_000
MOST_TOKENIZER_BYTES = 200_000_000


def need(package: str) -> Any:
    """An optional package, or an `Error` that says how to get it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise Error(
            f"generating text needs {package}: pip install huggingface_hub jinja2 'tokenizers<1' ({error})"
        ) from None


def need_tokenizers() -> Any:
    """The package `tokenizers`, from before version 1 changed its API."""
    library = need("tokenizers")
    if not library.__version__.startswith("0."):
        raise Error(f"generating text needs tokenizers 0.x, not {library.__version__}: pip install 'tokenizers<1'")
    return library


def read_text(path: Path, most_bytes: int = _MOST_SETTINGS_BYTES) -> str:
    """The content of a UTF-8 file."""
    try:
        if (size := path.stat().st_size) > most_bytes:
            raise Error(f"{path} has {size} bytes, but the limit is {most_bytes}")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {path}: {error}") from None


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file, which is empty if there is no such file."""
    try:
        content = json.loads(read_text(path)) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise Error(f"{path} does not hold a JSON object")
    return content


def _only_gguf(names: list[str], place: str) -> str:
    files = sorted(name for name in names if name.endswith(".gguf"))
    if not files:
        raise Error(f"{place} has neither a config.json nor a GGUF file")
    if len(files) > 1:
        raise Error(f"{place} has several GGUF files; name one, as in {place}/{files[0]}. It has {', '.join(files)}")
    return files[0]


def _download(repository: str, file: str | None) -> Path:
    hub = need("huggingface_hub")
    if file is not None:
        return Path(hub.hf_hub_download(repository, file))
    try:
        config = Path(hub.hf_hub_download(repository, "config.json"))
    except hub.errors.RemoteEntryNotFoundError:
        return _download(repository, _only_gguf(hub.list_repo_files(repository), repository))
    _check_architecture(config)
    return Path(hub.snapshot_download(repository, allow_patterns=["config.json", *_TEXT_FILES, *_WEIGHTS]))


def _check_architecture(config: Path) -> None:
    """Refuses a model before its weights are downloaded."""
    _core.read_settings(os.fsencode(config), _core.ProgramOptions())


def locate(name: str | os.PathLike[str]) -> Path:
    """The file or the folder that `name` stands for, downloaded if it is no path."""
    path = Path(name)
    if path.is_dir() and not (path / "config.json").exists():
        return path / _only_gguf(os.listdir(path), str(path))
    if path.exists():
        is_a_part = path.name == "config.json" or path.name.endswith((".safetensors", ".safetensors.index.json"))
        return path.parent if is_a_part and path.with_name("config.json").exists() else path
    parts = _HUB_NAME.fullmatch(name) if isinstance(name, str) else None
    if parts is None or parts["repository"].endswith((".gguf", ".tn")):
        raise Error(f"there is no file or folder {path}")
    try:
        return _download(parts["repository"], parts["file"])
    except Error:
        raise
    except Exception as error:  # The client's errors have no common base.
        raise Error(f"{name} is no path here, and could not be downloaded: {error}") from error
