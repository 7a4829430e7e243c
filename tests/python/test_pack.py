"""`tenon pack`, and opening packs."""

import ctypes
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon
from cli_support import WEIGHT, dense_model

# Written by the first release of the format. It must never be made again.
FIXTURE = Path(__file__).parent / "golden" / "version1.tnpack"
X = np.arange(8, dtype=np.float32).reshape(2, 4)
GAIN = np.array([1, 2, 3, 4], np.float16)

PROGRAM = """import "parts/layer.tn" as layer
const shift = 1.0

graph scaled(x: f32[N, 4]) -> (y: f32[N, 4]) {
    first = layer.scale(x)
    y = first + shift
}

graph plain(x: f32[N, 4]) -> (y: f32[N, 4]) {
    y = x + shift
}
"""
LAYER = """import "../factor.tn" as factor

export fn scale(x) uses param {
    param gain: f32[4] = normal()
    return x * gain * factor.two
}
"""
CHOICES = ["--graph", "scaled", "--set", "shift=0.5", "--weights", "source/weights.npz"]


def write_program():
    Path("source/parts").mkdir(parents=True)
    Path("source/model.tn").write_text(PROGRAM)
    Path("source/parts/layer.tn").write_text(LAYER)
    Path("source/factor.tn").write_text("export const two = 2.0\n")
    Path("source/unused.tn").write_text("const unused = 1\n")
    np.savez("source/weights.npz", **{"first.gain": GAIN})
    return "source/model.tn"


def result(model, **options):
    return tenon.compile(model, **options).run({"x": X})["y"]


class Hash(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


def hash_of(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    function.restype = Hash
    value = function(data, ctypes.c_size_t(len(data)))
    return f"{value.high:016x}{value.low:016x}"


def split(data):
    """The manifest and the blobs, read as the manual says."""
    magic, version, length, digest = struct.unpack_from("<8sQQ32s", data)
    text = data[56 : 56 + length]
    assert (magic, version, digest.decode()) == (b"\x89TNPACK\n", 1, hash_of(text))
    manifest, blobs, end = json.loads(text), [], 56 + length
    for blob in manifest["blobs"]:
        start = end + -end % 64
        end = start + blob["size"]
        blobs.append(data[start:end])
        assert hash_of(blobs[-1]) == blob["hash"]
    assert end == len(data)
    return manifest, blobs


def assemble(text, blobs):
    data = struct.pack("<8sQQ32s", b"\x89TNPACK\n", 1, len(text), hash_of(text).encode()) + text
    for blob in blobs:
        data += bytes(-len(data) % 64) + blob
    return data


def test_a_program_needs_nothing_but_its_pack(cli):
    cli("pack", write_program(), "-o", "model.tnpack", *CHOICES)
    shutil.rmtree("source")
    data = Path("model.tnpack").read_bytes()
    assert sorted(split(data)[0]["files"]) == ["factor.tn", "model.tn", "parts/layer.tn"]
    shutil.copy("model.tnpack", "renamed.bin")
    for model in ["model.tnpack", "renamed.bin", data]:
        np.testing.assert_array_equal(result(model), X * GAIN * 2 + 0.5)
    assert "first.gain" in cli("check", "model.tnpack", "--parameters").stdout
    for command in [["run"], ["plan"], ["compare"], ["emit", "ir"]]:
        assert cli(*command, "model.tnpack").stdout


def test_choices_replace_those_of_the_pack(cli):
    cli("pack", write_program(), "-o", "model.tnpack", *CHOICES)
    np.savez("other.npz", **{"first.gain": -GAIN})
    np.testing.assert_array_equal(result("model.tnpack", graph="plain"), X + 0.5)
    np.testing.assert_array_equal(result("model.tnpack", weights="other.npz", set={"shift": 3}), 3 - X * GAIN * 2)


def test_a_file_under_two_names(cli):
    write_program()
    Path("source/alias.tn").symlink_to("factor.tn")
    Path("source/model.tn").write_text('import "alias.tn" as alias\n' + PROGRAM.replace("x + shift", "x * alias.two"))
    cli("pack", "source/model.tn", "-o", "model.tnpack", "--graph", "plain")
    np.testing.assert_array_equal(result("model.tnpack"), X * 2)


def test_the_seed_stands_for_weights(cli):
    cli("pack", write_program(), "-o", "model.tnpack", "--seed", "7")
    packed = result("model.tnpack", graph="scaled")
    np.testing.assert_array_equal(packed, result("source/model.tn", graph="scaled", seed=7))
    assert not np.array_equal(packed, result("source/model.tn", graph="scaled"))


def test_the_bytes_depend_on_neither_time_nor_place(cli):
    cli("pack", write_program(), "-o", "one.tnpack", *CHOICES)
    shutil.copytree("source", "elsewhere", copy_function=shutil.copyfile)
    cli("pack", Path("elsewhere/model.tn").resolve(), "-o", "two.tnpack", *CHOICES)
    assert Path("one.tnpack").read_bytes() == Path("two.tnpack").read_bytes()


@pytest.mark.parametrize("is_external", [False, True])
def test_an_onnx_model(cli, is_external):
    Path("source/data").mkdir(parents=True)
    model = onnx.load(dense_model())
    onnx.save(model, "source/model.onnx", save_as_external_data=is_external, location="data/all.bin", size_threshold=0)
    cli("pack", "source/model.onnx", "-o", "model.tnpack")
    shutil.rmtree("source")
    assert len(split(Path("model.tnpack").read_bytes())[1]) == 1 + is_external
    np.testing.assert_allclose(result("model.tnpack"), np.maximum(X @ WEIGHT, 0), rtol=1e-5)
    assert "16 parameters" in cli("check", "model.tnpack").stdout
    assert "not for an ONNX model" in cli.refusal("run", "model.tnpack", "--graph", "g")


def test_version_1_still_opens():
    np.testing.assert_array_equal(result(FIXTURE), X * GAIN * 2 + 0.5)


def test_every_byte_is_checked():
    data = FIXTURE.read_bytes()
    for position in range(8, len(data)):
        with pytest.raises(tenon.Error, match=r"damaged|truncated|newer Tenon"):
            tenon.compile(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        with pytest.raises(tenon.Error, match="truncated"):
            tenon.compile(data[:position])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1] + b"?", "the weight 'first.gain' does not match its hash"),
        (lambda data: data.replace(b"x * gain", b"x + gain"), "the file 'parts/layer.tn' does not match its hash"),
        (lambda data: data + b"\0", "after its end"),
        (lambda data: data[:8] + b"\2" + data[9:], "has version 2, but this Tenon reads versions up to 1"),
        (lambda data: data[:3], "truncated"),
        (lambda data: b"<!DOCTYPE html><html>", "expected a pack, but it is an HTML page"),
    ],
)
def test_damage_is_explained(cli, spoil, message):
    Path("bad.tnpack").write_bytes(spoil(FIXTURE.read_bytes()))
    assert message in cli.refusal("check", "bad.tnpack")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[({"files": {"model.tn": 1, path: 0}}, "stays inside the pack") for path in ["../a", "/a", "a/../../b", ""]],
        ({"files": {"model.tn": 1}}, "the program has no file 'parts/layer.tn'"),
        ({"files": {"model.tn": 9}}, "refers to blob 9"),
        ({"entry": "other.tn"}, "must be one of its files"),
        ({"kind": "gguf"}, "unknown kind"),
        ({"seed": -1}, "where a count belongs"),
        ({"constants": []}, "malformed"),
        ({"blobs": [{"size": 2**64 - 1, "hash": ""}]}, "truncated"),
        ({"weights": [{"name": "w", "type": "f32", "shape": [9], "blob": 3}]}, "but has 8 bytes"),
        ({"weights": [{"name": "w", "type": "f1", "shape": [], "blob": 3}]}, "unknown type"),
        ({"weights": []}, "first.gain is missing"),
    ],
)
def test_a_wrong_manifest_is_refused(cli, change, message):
    manifest, blobs = split(FIXTURE.read_bytes())
    write_program()  # Files beside a pack are never read.
    Path("source/bad.tnpack").write_bytes(assemble(json.dumps(manifest | change).encode(), blobs))
    assert message in cli.refusal("run", "source/bad.tnpack")


def test_a_deep_manifest_is_refused():
    with pytest.raises(tenon.Error, match="manifest"):
        tenon.compile(assemble(b'{"blobs": [{"size": ' + b"[" * 100_000 + b"]" * 100_000 + b"}]}", []))


def test_what_cannot_be_packed_leaves_no_file(cli):
    source = write_program()
    np.savez("empty.npz")
    assert "is missing" in cli.refusal("pack", source, "-o", "out.tnpack", "--weights", "empty.npz")
    assert "nothing to run" in cli.refusal("pack", "source/factor.tn", "-o", "out.tnpack")
    assert "a pack already" in cli.refusal("pack", FIXTURE, "-o", "out.tnpack")
    assert "-o model.tnpack" in cli.refusal("pack", source, status=2)
    assert not Path("out.tnpack").exists()
    assert "overwrite" in cli.refusal("pack", dense_model(), "-o", "model.onnx", status=2)
    onnx.load("model.onnx")
