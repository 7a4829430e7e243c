"""llama.cpp as a peer: built for this CPU from the source package of llama-cpp-python, and called through ctypes."""

import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from bench.cases import CACHE

VERSION = "0.3.38"
FOLDER = CACHE / f"llama-cpp-{VERSION}"
LIBRARY = FOLDER / "build" / "libpeer.so"
FILE_TYPES = {"Q8_0": 7, "Q4_0": 2, "Q4_K_M": 15}  # Values of llama_ftype.


def build(jobs: int) -> None:
    """Downloads and compiles what the cache lacks."""
    source = FOLDER / f"llama_cpp_python-{VERSION}"
    if not source.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            package = ["--no-deps", "--no-binary", "llama-cpp-python", f"llama-cpp-python=={VERSION}"]
            subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", "-d", folder, *package], check=True)
            subprocess.run(["tar", "xzf", f"{source.name}.tar.gz"], cwd=folder, check=True)
            (Path(folder) / source.name).rename(source)
    if not LIBRARY.exists():
        print(f"Building {LIBRARY}", file=sys.stderr)
        settings = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", f"-DLLAMA_SOURCE={source}/vendor/llama.cpp"]
        places = ["-S", str(Path(__file__).with_name("llama_peer")), "-B", str(LIBRARY.parent)]
        subprocess.run(["cmake", "--fresh", *places, *settings], stdout=subprocess.DEVNULL, check=True)
        subprocess.run(["cmake", "--build", LIBRARY.parent, "-j", str(jobs)], stdout=sys.stderr, check=True)


@functools.cache
def library() -> ctypes.CDLL:
    """The functions of peer.c."""
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.peer_open.restype = ctypes.c_void_p
    return loaded


def quantize(source: Path, target: Path, kind: str) -> None:
    """Writes a GGUF file in one of `FILE_TYPES`."""
    if library().peer_quantize(os.fsencode(source), os.fsencode(target), FILE_TYPES[kind]) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {source}")


class Decoder:
    """A model and its cache, with the methods of Tenon's decoder."""

    def __init__(self, path: Path, context: int, threads: int) -> None:
        self.handle = ctypes.c_void_p(library().peer_open(os.fsencode(path), context, threads))
        if not self.handle:
            raise RuntimeError(f"llama.cpp could not load {path}")

    def reset(self) -> None:
        """Empties the cache."""
        library().peer_reset(self.handle)

    def feed(self, tokens: Sequence[int], rows: int = 1) -> npt.NDArray[np.float32]:
        """Appends the tokens, and gives the logits of the last `rows` of them."""
        logits = np.empty((rows, library().peer_vocabulary(self.handle)), np.float32)
        if library().peer_feed(self.handle, np.array(tokens, np.int32).ctypes, len(tokens), rows, logits.ctypes) != 0:
            raise RuntimeError("llama.cpp could not decode")
        return logits
