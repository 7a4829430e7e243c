"""The rows that `tenon doctor` adds for Python. No package is imported, since some take seconds."""

import importlib.metadata
import platform
import sys
from collections.abc import Iterator

# Each distribution, and what is lost without it.
PACKAGES = {
    "numpy": "every use from Python",
    "ml_dtypes": "arrays of bf16 and of the types of 8, 4 and 2 bits",
    "onnx": "tenon.backend",
    "huggingface_hub": "downloading models from Hugging Face",
    "tokenizers": "turning text into a model's inputs",
    "jinja2": "the chat templates of language models",
    "torch": "tenon.torch, and running what `tenon emit torch` writes",
    "triton": "running what `tenon emit triton` writes",
}
# What pip must be asked for, where the newest version will not do.
REQUIREMENTS = {"tokenizers": "'tokenizers<1'"}


def rows() -> Iterator[tuple[str, str, str]]:
    """The state, the name and the finding of each check."""
    yield "ok", "python", f"{platform.python_version()} at {sys.executable}"
    for name, use in PACKAGES.items():
        try:
            yield "ok", name, importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            yield "missing", name, f"for {use}, run: pip install {REQUIREMENTS.get(name, name)}"


def report() -> str:
    """The rows in the columns of the native command."""
    return "".join(f"{state:9}{name:17}{finding}\n" for state, name, finding in rows())
