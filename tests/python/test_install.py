"""`cmake --install`, libtenon as C programs meet it, and `tenon doctor`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from cli_support import Command, dense_model, installed, port, save_model


def output_of(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(plain_build, tmp_path_factory):
    """An installation that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("install")
    with installed(plain_build, folder / "first"):
        return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.glob("**/libtenon.so.1"))


def compile_c(library, *sources):
    """Builds a program in the way that the manual gives for pkg-config."""
    environment = {**os.environ, "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "tenon", env=environment))
    strict = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]
    output_of(
        "cc", *strict, "-I.", *sources, *flags, f"-Wl,-rpath,{library.parent}", "-lm", "-pthread", "-o", "program"
    )
    return "./program"


def test_the_library_exports_just_its_header(prefix, library):
    declared = re.findall(r"^TENON_API [^(]*?(\w+)\(", (prefix / "include/tenon/tenon.h").read_text(), re.MULTILINE)
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert {name.split("@")[0] for name in exported} - {"TENON_1"} == set(declared)
    assert "LLVM" not in output_of("readelf", "--dynamic", library)


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_the_header_is_plain_c(prefix, compiler):
    flags = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-I", prefix / "include"]
    assert output_of(*compiler, *flags, "-", input="#include <tenon/tenon.h>\n") == ""


@pytest.mark.usefixtures("cli")
def test_the_example_builds_with_cmake(prefix, root):
    output_of("cmake", "-S", root / "examples/in_process", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", "out")
    assert output_of("out/in_process", dense_model(), "--dim", "rows=3") == "y: 3 4\n"


@pytest.mark.usefixtures("cli")
def test_the_whole_api(prefix, library):
    Path("scale.tn").write_text("const factor = 2.0\ngraph g(x: f32[N]) -> (y: f32[N]) {\n    y = x * factor\n}\n")
    Path("wrong.tn").write_text("".join(f"value{line} = unknown{line}\n" for line in range(40)))
    x, y = port("x", "f4", ["n"]), port("y", "f4", ["n"])
    save_model([helper.make_node("NonZero", ["x"], ["y"])], [x], [port("y", "i8", [1, "m"])], path="nonzero.onnx")
    body = helper.make_graph(
        [helper.make_node("Identity", ["going"], ["still"]), helper.make_node("Neg", ["carried"], ["next"])],
        "body",
        [port("turn", "i8", []), port("going", "?", []), port("carried", "f4", ["n"])],
        [port("still", "?", []), port("next", "f4", ["n"])],
    )
    loop = helper.make_node("Loop", ["turns", "", "x"], ["y"], body=body)
    save_model([loop], [port("turns", "i8", []), x], [y], path="loop.onnx")
    Command(prefix / "bin/tenon")("build", "scale.tn", "-o", "libbuilt.a")
    assert output_of(compile_c(library, Path(__file__).with_name("libtenon_caller.c"), "libbuilt.a")) == ""


needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="the notices come from Debian's packages")


@needs_dpkg
def test_the_notices_of_what_is_compiled_in_are_installed(prefix):
    notices = {path.stem: path.read_text() for path in (prefix / "share/licenses/tenon").iterdir()}
    assert "MISSING" not in notices
    assert {"libcli11-dev", "libfmt-dev", "libprotozero-dev", "libxxhash-dev", "nlohmann-json3-dev"} < set(notices)
    assert "LLVM Exceptions" in notices["llvm-22-dev"]
    assert "TERMS AND CONDITIONS" in notices["Apache-2.0"]


@needs_dpkg
def test_a_library_is_found_by_name_or_is_listed_as_missing(root, tmp_path):
    folder = tmp_path / "the notices"
    libraries = "-DLIBRARIES=libedit.so.2;libnobodys.so.1"
    output_of("cmake", f"-DFOLDER={folder}", libraries, "-P", root / "cmake/notices.cmake")
    assert sorted(path.name for path in folder.iterdir()) == ["MISSING.txt", "libedit2.txt"]
    assert "Redistribution" in (folder / "libedit2.txt").read_text()
    (missing,) = (folder / "MISSING.txt").read_text().splitlines()
    assert "libnobodys.so.1" in missing


def test_uninstalling_leaves_what_is_not_tenons(plain_build, root, tmp_path):
    other = tmp_path / "a prefix" / "include" / "other.h"
    other.parent.mkdir(parents=True)
    other.touch()
    with installed(plain_build, tmp_path / "a prefix"):
        assert (other.parent / "tenon" / "tenon.h").exists()
        # This is the target's command. Building the target could rebuild all else.
        manifest = f"-DMANIFEST={plain_build}/install_manifest.txt"
        output_of("cmake", manifest, "-P", root / "cmake/uninstall.cmake")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir() or path.name.lower() == "tenon"] == [other]


def rows_of(text):
    return {line[9:26].strip(): (line[:9].strip(), line[26:]) for line in text.splitlines()}


def test_doctor_finds_all_well(cli):
    rows = rows_of(cli("doctor").stdout)
    assert {rows[name][0] for name in ["processor", "threads", "self-test", "cache", "build"]} == {"ok"}
    assert "python" not in rows


def test_doctor_says_how_to_get_what_is_missing(cli, tmp_path):
    Path("file").touch()
    environment = {**os.environ, "PATH": str(tmp_path), "TENON_CACHE_DIR": str(tmp_path / "file" / "cache")}
    environment.pop("CC", None)
    rows = rows_of(cli("doctor", env=environment).stdout)
    assert rows["self-test"][0] == "ok"
    for name, advice in [
        ("cache", "TENON_CACHE_DIR"),
        ("build", "apt-get install gcc"),
        ("build riscv64", "gcc-riscv64-linux-gnu"),
        ("emulate riscv64", "qemu-user"),
    ]:
        assert rows[name][0] == "missing"
        assert advice in rows[name][1]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it runs the command under qemu-x86_64")
def test_doctor_fails_on_too_old_a_processor(plain_build):
    done = Command("qemu-x86_64")("-cpu", "SandyBridge", plain_build / "tenon", "doctor", status=1)
    assert rows_of(done.stdout)["processor"][0] == "broken"
    assert "AVX2" in done.stdout


@pytest.mark.usefixtures("plain_build")
def test_doctor_lists_packages_from_python():
    assert rows_of(output_of(sys.executable, "-m", "tenon", "doctor"))["numpy"] == ("ok", np.__version__)


def test_a_build_without_a_compiler_says_what_to_install(root, tmp_path):
    tools = [f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}", "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF"]
    command = [shutil.which("cmake"), "-G", "Ninja", *tools, "-S", root, "-B", tmp_path]
    result = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1
    assert "sudo apt-get install g++" in result.stderr
