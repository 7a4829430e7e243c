"""Copies the GPU's tests and benchmark, with a built Tenon, into a folder whose tools/gpu_suite runs them.

The other machine needs a C library no older than this one's, and the same version of Python with PyTorch,
transformers, onnx and pytest.
"""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path("build/release")
COPIED = ["bench", "examples", "pyproject.toml", "tests/python", "tools/gpu_suite", f"{BUILD}/CMakeCache.txt"]
# A mixture of these with the other machine's would not load.
SYSTEM_LIBRARIES = ("libc.", "libm.", "libstdc++.", "libgcc_s.")


def needed_libraries(binary: Path) -> list[Path]:
    """The shared libraries that a binary loads when it starts."""
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    return [Path(path) for path in re.findall(r"=> (/\S+)", listing)]


def vulkan_loader() -> list[Path]:
    """Vulkan's loader, if this machine has it."""
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True).stdout
    return [Path(path) for path in re.findall(r"=> (/\S+/libvulkan\.so\.1)$", listing, re.MULTILINE)[:1]]


def bundle(folder: Path) -> None:
    """Fills a new folder."""
    for name in [*COPIED, f"{BUILD}/python/tenon", f"{BUILD}/tests/gpu_tests"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder / name)
    binaries = [*(folder / BUILD).glob("python/tenon/*.so"), folder / BUILD / "tests/gpu_tests"]
    subprocess.run(["strip", *binaries], check=True)
    (folder / "lib").mkdir()
    for library in {*(path for binary in binaries for path in needed_libraries(binary)), *vulkan_loader()}:
        if not library.name.startswith(SYSTEM_LIBRARIES):
            shutil.copy(library, folder / "lib")
    # The module holds the command too, which saves a third of the bytes.
    command = folder / BUILD / "tenon"
    command.write_text('#!/bin/sh\nexec "${PYTHON:-python3}" -P -m tenon "$@"\n')
    command.chmod(0o755)


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(prog="./dev gpu bundle", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder that does not exist yet")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists already")
    bundle(folder)
    print(f"Copy {folder} to the GPU's machine, and run its tools/gpu_suite there.")


if __name__ == "__main__":
    main()
