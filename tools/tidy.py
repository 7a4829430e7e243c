"""Runs clang-tidy on each of the project's sources in a finished build, unless it passed and is unchanged since."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("python", "src", "tests")


def check(build: Path, entry: dict[str, str]) -> bool:
    """Whether the source of one compile command is free of findings, which are printed."""
    command = shlex.split(entry["command"])
    # The build renews an object whenever its source, its headers or its flags change.
    compiled = Path(entry["directory"], command[command.index("-o") + 1])
    passed = compiled.with_suffix(".tidy")
    if passed.exists() and all(
        passed.stat().st_mtime > file.stat().st_mtime for file in (compiled, ROOT / ".clang-tidy")
    ):
        return True
    result = subprocess.run(["clang-tidy-22", "-p", build, "--quiet", entry["file"]], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return False
    passed.touch()
    return True


def main(build: Path) -> int:
    """Checks on every core that this process may use."""
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if any(Path(entry["file"]).resolve().is_relative_to(ROOT / folder) for folder in FOLDERS)
        or Path(entry["file"]).parent.name == "Unity"
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(partial(check, build), entries)).count(False)
    print(f"clang-tidy: {failures} of {len(entries)} files have findings")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
