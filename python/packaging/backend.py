"""The build backend: scikit-build-core's, with each wheel made self-contained by auditwheel.

auditwheel copies in the shared libraries that not every Linux has, under names that clash with no other copy. Their
licence notices then join those that CMake installed.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from auditwheel.wheeltools import InWheel
from scikit_build_core import build

NOTICES = Path(__file__).resolve().parents[2] / "cmake" / "notices.cmake"

build_editable = build.build_editable
build_sdist = build.build_sdist
get_requires_for_build_editable = build.get_requires_for_build_editable
get_requires_for_build_sdist = build.get_requires_for_build_sdist
get_requires_for_build_wheel = build.get_requires_for_build_wheel
prepare_metadata_for_build_editable = build.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel


def add_notices(wheel: Path, result: Path) -> None:
    """Writes `wheel` to `result`, with the notices of the libraries that auditwheel copied into it."""
    with InWheel(wheel, result) as root:
        # The copy of libzip.so.4.0 is named like libzip-0123abcd.so.4.0.
        names = [re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name, count=1) for copy in sorted(root.glob("*.libs/*"))]
        settings = [f"-DFOLDER={root / 'tenon' / 'licenses'}", f"-DLIBRARIES={';'.join(names)}"]
        subprocess.run(["cmake", *settings, "-P", NOTICES], check=True)


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds the wheel into `wheel_directory` and returns its file's name."""
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        repaired = Path(scratch, "repaired")
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", repaired, plain], check=True)
        (wheel,) = repaired.iterdir()
        add_notices(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
