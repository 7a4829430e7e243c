"""Points the tests, and the processes that they start, at a build: build/release, or the folder in $TENON_BUILD."""

import os
import sys
from pathlib import Path

import pytest

from cli_support import Command

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_BUILD", ROOT / "build" / "release")).resolve()

sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache of kernels."""
    os.environ["TENON_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("TENON_CACHE_SIZE", None)


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The build folder, which holds the executable `tenon` and the package in python/."""
    return BUILD


@pytest.fixture(scope="session")
def plain_build(build):
    """The build folder, for a test of what is linked, which sanitizers would add to."""
    if "-fsanitize" in (build / "CMakeCache.txt").read_text():
        pytest.skip("the build has sanitizers")
    return build


@pytest.fixture
def cli(build, tmp_path, monkeypatch):
    """The `tenon` executable, with an empty folder as the current one."""
    monkeypatch.chdir(tmp_path)
    return Command(build / "tenon")
