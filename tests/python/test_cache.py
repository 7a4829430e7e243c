"""The disk cache: what an edit recompiles, and that a bad entry or folder only costs time."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tenon
from cli_support import Command, dense_model
from graphs import assert_agrees, feeds_for, model_of, noise
from test_fusion import encoder

BLOCK = 4096


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "deep" / "cache"))
    return tmp_path / "deep" / "cache"


def entries(folder):
    return sorted(folder.glob("kernels/*.kernel"))


def negation(width=5):
    """A model of one small kernel, which differs with the width."""
    return model_of(f"(float[{width}] x) => (float[{width}] y) {{ y = Neg(x) }}")


def compiled_count(width=5, **options):
    model = tenon.compile(negation(width), **options)
    np.testing.assert_array_equal(model.run({"x": noise(width)})["y"], -noise(width))
    return model.stats.compiled


def test_a_second_compilation_compiles_nothing_and_gives_the_same_bits(folder):
    cold, warm = tenon.compile(encoder(2)), tenon.compile(encoder(2))
    assert (cold.stats.compiled, warm.stats.compiled) == (cold.stats.kernels, 0)
    assert len(entries(folder)) == cold.stats.kernels == warm.stats.kernels
    for length in 1, 7, 300:
        feeds = feeds_for(cold, batch=2, length=length)
        np.testing.assert_array_equal(warm.run(feeds)["x2"], cold.run(feeds)["x2"])


def test_a_cached_kernel_blames_the_node_of_the_model_at_hand():
    for name, compiled in ("first", 1), ("second", 0):
        source = onnx.load_from_string(model_of("(float[n] x, int64[m] i) => (float[m] y) { y = Gather(x, i) }"))
        source.graph.node[0].name = name
        model = tenon.compile(source.SerializeToString())
        assert model.stats.compiled == compiled
        with pytest.raises(tenon.Error, match=f"'{name}'.*index 9"):
            model.run({"x": noise(3), "i": [9]})


@pytest.mark.parametrize("change", [lambda weight: weight * 1.25, np.zeros_like, np.ones_like])
def test_other_weights_compile_no_kernel(change):
    tenon.compile(encoder(2))
    model = onnx.load_from_string(encoder(2))
    for tensor in model.graph.initializer:
        if tensor.name.startswith("x"):
            tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), tensor.name))
    assert tenon.compile(model.SerializeToString()).stats.compiled == 0


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_weight_that_is_one_number_is_not_in_the_code(shape):
    text = """(float[n, 8] x) => (float[n, 1] y) {
        scaled = Mul(x, gain)  bent = PRelu(scaled, slope)  sums = MatMul(bent, weight)  y = Add(sums, bias) }"""
    for turn, numbers in enumerate([(0.3, 0.25, 0.7), (2.0, -0.1, 3.0), (0.9, 0.9, 0.9)]):
        scalars = {name: np.full(shape, value) for name, value in zip(["gain", "slope", "bias"], numbers, strict=True)}
        source = model_of(text, weight=noise(8, 1, seed=turn), **scalars)
        model = tenon.compile(source)
        assert (model.stats.compiled == 0) == (turn > 0)
        assert_agrees(source, model, feeds_for(model, n=20))


def test_another_activation_in_one_layer_compiles_one_kernel():
    tenon.compile(encoder(3))
    model = onnx.load_from_string(encoder(3))
    [node for node in model.graph.node if node.op_type == "Gelu"][1].op_type = "Relu"
    assert tenon.compile(model.SerializeToString()).stats.compiled == 1


def test_no_cache_neither_reads_nor_writes(folder, cli):
    assert compiled_count(no_cache=True) == 1
    cli("run", dense_model(), "--no-cache")
    tenon.expr("x * 41", noise(3), no_cache=True)
    assert not folder.exists()
    assert [compiled_count(), compiled_count(no_cache=True), compiled_count()] == [1, 1, 0]
    tenon.expr("x * 41", noise(3))
    assert len(entries(folder)) == 2


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def replace_with(path, make):
    path.unlink()
    make(path)


DAMAGE = {
    "empty": lambda path, _: path.write_bytes(b""),
    "half": lambda path, _: os.truncate(path, path.stat().st_size // 2),
    "longer": lambda path, _: os.truncate(path, path.stat().st_size + 1),
    "huge": lambda path, _: os.truncate(path, 1 << 36),
    "version": lambda path, _: flip(path, 13),
    "needs": lambda path, _: flip(path, path.read_bytes().index(b"\n") + 9),
    "code": lambda path, _: flip(path, path.read_bytes().index(b"\x7fELF") + 70),
    "another kernel": lambda path, other: path.write_bytes(other.read_bytes()),
    "writable by others": lambda path, _: path.chmod(0o666),
    "pipe": lambda path, _: replace_with(path, os.mkfifo),
    "link": lambda path, other: replace_with(path, lambda link: link.symlink_to(other)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_replaced(folder, damage):
    compiled_count(3)
    (other,) = entries(folder)
    compiled_count()
    (entry,) = set(entries(folder)) - {other}
    DAMAGE[damage](entry, other)
    assert [compiled_count(), compiled_count(), compiled_count(3)] == [1, 0, 0]


def test_another_build_does_not_read_the_entries(folder, cli):
    cli("run", dense_model())
    (entry,) = entries(folder)
    copy = Path(shutil.copy(cli.path, "rebuilt"))
    with copy.open("r+b") as file:
        file.seek(file.read(1 << 16).index(b"\x14\0\0\0\x03\0\0\0GNU\0") + 12)
        file.write(bytes(20))
    Command(copy.resolve())("run", dense_model())
    copy.unlink()
    (second,) = set(entries(folder)) - {entry}
    shutil.copy(second, entry)
    cli("run", dense_model())
    assert entry.read_bytes() != second.read_bytes()


@pytest.mark.parametrize(("part", "mode"), [(".", 0o777), ("kernels", 0o770), ("kernels", 0o1707)])
def test_a_folder_that_others_can_write_to_is_not_used(folder, cli, part, mode):
    compiled_count()
    (folder / part).chmod(mode)
    assert [compiled_count(), compiled_count(3), len(entries(folder))] == [1, 1, 1]
    assert "user can write to" in cli("cache").stdout


def test_a_folder_that_cannot_be_made_only_costs_time(folder, cli):
    folder.parent.write_text("a file")
    assert [compiled_count(), compiled_count()] == [1, 1]
    assert "not used" in cli("cache").stdout


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any folder")
def test_a_read_only_folder_is_still_read(folder):
    compiled_count()
    (folder / "kernels").chmod(0o500)
    assert [compiled_count(), compiled_count(3), compiled_count(3)] == [0, 1, 1]


def test_a_write_that_fails_leaves_nothing(folder, cli):
    cli("run", dense_model(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert list((folder / "kernels").iterdir()) == []


def test_the_least_recently_used_go_first(folder, monkeypatch):
    monkeypatch.setenv("TENON_CACHE_SIZE", "32k")
    for width in range(2, 22):
        assert compiled_count(width) == 1
        assert len(entries(folder)) * BLOCK <= 32 << 10
        for entry in entries(folder):
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        assert compiled_count(2) == 0
    assert [compiled_count(21), compiled_count(20), compiled_count(3)] == [0, 0, 1]


@pytest.mark.parametrize("size", ["lots", "-1", "1.5G", "5GB", "9999999999T", "9" * 30])
def test_a_size_that_is_not_understood_is_an_error(monkeypatch, size):
    monkeypatch.setenv("TENON_CACHE_SIZE", size)
    with pytest.raises(tenon.Error, match="TENON_CACHE_SIZE must be"):
        compiled_count()


def test_several_processes_fill_and_evict_at_once(folder, cli, monkeypatch):
    Path("model.onnx").write_bytes(encoder(1))
    expected = cli("run", "model.onnx", "--no-cache").stdout
    monkeypatch.setenv("TENON_CACHE_SIZE", "24K")
    runs = [subprocess.Popen([cli.path, "run", "model.onnx"], stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert [run.communicate()[0] for run in runs] == [expected] * 4
    assert not list(folder.glob("kernels/*-part"))


@pytest.mark.parametrize("word", ["clear", "--clear"])
def test_the_command_shows_the_cache_and_clears_only_its_own(folder, cli, word):
    assert "0 kernels" in cli("cache").stdout
    assert not folder.exists()
    cli("run", dense_model())
    assert f"{folder}\nholds   1 kernel" in cli("cache").stdout
    (folder / "kernels" / f"{'0' * 32}.kernel-part").touch()
    others = {folder / "notes.txt", folder / "kernels" / "mine.kernel", folder / "kernels" / ("a" * 32)}
    for other in others:
        other.touch()
    assert "removed  1 kernel" in cli("cache", word).stdout
    assert {path for path in folder.rglob("*") if path.is_file()} == others
    assert "show, clear" in cli.refusal("cache", "wipe", status=2)


def test_the_default_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("TENON_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for caches, chosen in (tmp_path / "xdg", "xdg/tenon"), ("relative", "home/.cache/tenon"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(caches))
        compiled_count()
        assert len(entries(tmp_path / chosen)) == 1
        assert (tmp_path / chosen).stat().st_mode & 0o077 == 0


def test_batch_norm_has_the_same_kernels_before_and_after_training():
    text = """(float[1, 4, 6, 6] x) => (float[1, 8, 6, 6] y) {
        sums = Conv(x, filters)  y = BatchNormalization(sums, gain, shift, mean, variance) }"""
    for gain, compiles in (np.ones(8), True), (noise(8), False):
        weights = {"filters": noise(8, 4, 1, 1), "gain": gain, "shift": gain - 1, "mean": gain - 1, "variance": gain**2}
        assert (tenon.compile(model_of(text, **weights)).stats.compiled > 0) == compiles
