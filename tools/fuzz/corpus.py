"""The first inputs for each parser, most of which it accepts."""

import ast
import hashlib
import io
import json
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from tools.fuzz.models import models

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
LONGEST = 8192
# The variables of the expressions in test_lang_builtins.py.
VARIABLES = {
    **dict.fromkeys(["x", "y"], "f32[N, 4, 6]"),
    "v": "f32[6]",
    "w": "f32[5, 6]",
    "n": "i64[N, 4, 6]",
    "ids": "i64[N, 6]",
    "at": "i64[]",
    "image": "f32[N, 4, 7, 9]",
    "filters": "f32[6, 2, 3, 2]",
    "q": "f32[N, 4, 5, 8]",
    "k": "f32[N, 2, 5, 8]",
}


def strings_in(pattern: str) -> Iterator[str]:
    """The string literals of some Python tests."""
    for path in sorted(TESTS.glob(f"python/{pattern}")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def programs() -> Iterator[bytes]:
    """Each paragraph of the language's cases and of the standard library, and the programs in the tests."""
    for path in sorted([*TESTS.glob("lang/**/*.t[nh]"), *ROOT.glob("std/*.tn")]):
        text = re.sub(r"(?m)^\s*(#|//).*\n", "", path.read_text(errors="replace"))
        yield from (b"//\n" * (path.suffix == ".th") + part.encode() for part in [text, *text.split("\n\n")])
    yield from (text.encode(errors="replace") for text in strings_in("*.py") if re.search(r"graph \w+\(.*{", text))
    for text in strings_in("test_lang_builtins.py"):
        inputs = ", ".join(f"{name}: {kind}" for name, kind in VARIABLES.items() if re.search(rf"\b{name}\b", text))
        if inputs and "F." not in text:
            yield f"graph main({inputs}) -> (out) {{\n    out = {text}\n}}\n".encode()


def formulas() -> Iterator[bytes]:
    """Those of the tests."""
    return (text.encode(errors="replace") for text in strings_in("test_expr.py") if re.search(r"\bx\b", text))


def arrays() -> Iterator[bytes]:
    """Each kind of element, in either order of bytes and of axes."""
    for dtype in ["?", "u1", ">i2", "<f2", "<f4", ">f8", ">c8"]:
        for shape in [(), (0, 3), (2, 3, 2)]:
            file = io.BytesIO()
            np.save(file, np.ones(shape, dtype, order="F"))
            yield file.getvalue()


def archives() -> Iterator[bytes]:
    """Stored and compressed, with two arrays and with none."""
    for save in [np.savez, np.savez_compressed]:
        for content in [[np.arange(3), np.ones((2, 2), bool)], []]:
            file = io.BytesIO()
            save(file, *content)
            yield file.getvalue()


def safetensors() -> Iterator[bytes]:
    """Files with a tied tensor, and an index of shards."""
    for dtype, width in [("BOOL", 1), ("F8_E4M3", 1), ("BF16", 2), ("F32", 4), ("C64", 8)]:
        header = {
            "__metadata__": {"tied": "a"},
            "a": {"dtype": dtype, "shape": [2, 2], "data_offsets": [0, 4 * width]},
            "b": {"dtype": "I64", "shape": [0, 5], "data_offsets": [0, 0]},
        }
        yield counted(json.dumps(header).encode()) + bytes(range(4 * width))
    yield json.dumps({"weight_map": {"a": "one.safetensors"}}).encode()


def counted(text: bytes) -> bytes:
    """The text after its length."""
    return struct.pack("<Q", len(text)) + text


def ggufs() -> Iterator[bytes]:
    """Plain and quantised tensors, after each kind of metadata."""
    metadata = [
        counted(b"general.alignment") + struct.pack("<II", 4, 8),
        counted(b"split.count") + struct.pack("<IH", 2, 1),
        counted(b"name") + struct.pack("<I", 8) + counted(b"model"),
        counted(b"tokens") + struct.pack("<IIQ", 9, 8, 2) + counted(b"a") + counted(b"b"),
        counted(b"lists") + struct.pack("<IIQIQf", 9, 9, 1, 6, 1, 0.5),
    ]
    for kind, width in [(0, 4), (30, 4), (2, 32), (8, 32), (12, 256)]:
        entry = counted(b"weight") + struct.pack("<IQQIQ", 2, width, 2, kind, 0)
        yield b"GGUF" + struct.pack("<IQQ", 3, 1, len(metadata)) + b"".join(metadata) + entry + bytes(296)


def packs() -> Iterator[bytes]:
    """The one that the tests keep."""
    yield (TESTS / "python" / "golden" / "version1.tnpack").read_bytes()


def cache_entries() -> Iterator[bytes]:
    """Kernels whose counts of tasks have each kind of atom."""

    def size(kind: int, *operands: bytes) -> bytes:
        atom = struct.pack("<q", kind) + counted(b"n") + struct.pack("<q", len(operands)) + b"".join(operands)
        return struct.pack("<qqq", 1, 2, 1) + atom + struct.pack("<q", 3)

    eight = struct.pack("<qq", 0, 8)
    for tasks in [eight, size(1, eight), *(size(kind, size(0), size(2, size(0), eight)) for kind in range(2, 6))]:
        yield tasks + eight + struct.pack("<qq", 1, 5) + counted(b"object")


CORPORA: dict[str, Callable[[], Iterable[bytes]]] = {
    "language": programs,
    "fmt": programs,
    "expr": formulas,
    "onnx": models,
    "npy": arrays,
    "npz": archives,
    "safetensors": safetensors,
    "gguf": ggufs,
    "pack": packs,
    "cache": cache_entries,
}


def write_corpus(parser: str, folder: Path) -> None:
    """Adds the parser's first inputs to `folder`, named by their content as libFuzzer names its own."""
    folder.mkdir(parents=True, exist_ok=True)
    for content in CORPORA[parser]():
        if len(content) <= LONGEST:
            (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)
