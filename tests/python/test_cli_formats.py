"""Files as NumPy and the safetensors package write and read them, through `tenon run`."""

import json
import os
import pickle
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from cli_support import identity_model

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
SHAPES = [(), (5,), (0, 3), (2, 3, 4)]


def counting(dtype, shape):
    return (np.arange(np.prod(shape, dtype=int)) * 5 % 7).astype(dtype).reshape(shape)


ARRAYS = {f"{np.dtype(dtype)}_{len(shape)}": counting(dtype, shape) for dtype in TYPES for shape in SHAPES}
MATRIX = counting("f4", (2, 3))


def assert_echoed(got, given):
    assert set(got) == {f"{name}_out" for name in given}
    for name, array in given.items():
        np.testing.assert_array_equal(got[f"{name}_out"], array, strict=True)


def echo(cli, argument, like):
    """What a model whose one input is like `like` receives from `-i argument`."""
    cli("run", identity_model({"x": like}), "-i", argument, "-o", "out.npy")
    return np.load("out.npy")


def refusal(cli, path, like=MATRIX):
    message = cli.refusal("run", identity_model({"x": like}), "-i", path)
    assert path in message
    return message


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_files_match_numpys_own(cli, version):
    arguments = []
    for name, array in ARRAYS.items():
        with Path(f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
        arguments += ["-i", f"{name}={name}.npy", "-o", f"{name}_out={name}_out.npy"]
    cli("run", identity_model(ARRAYS), *arguments)
    assert_echoed({f"{name}_out": np.load(f"{name}_out.npy") for name in ARRAYS}, ARRAYS)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("endian", ["<", ">"])
def test_npz_in_every_layout(cli, save, order, endian):
    save("in.npz", **{name: a.astype(a.dtype.newbyteorder(endian), order=order) for name, a in ARRAYS.items()})
    cli("run", identity_model(ARRAYS), "-i", "in.npz", "-o", "out.npz")
    assert_echoed(dict(np.load("out.npz")), ARRAYS)


def test_a_transposed_array(cli):
    np.save("x.npy", MATRIX.T)
    assert b"'fortran_order': True" in Path("x.npy").read_bytes()
    np.testing.assert_array_equal(echo(cli, "x.npy", MATRIX.T), MATRIX.T)


def test_npz_with_zip64_records(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        np.savez("in.npz", x=MATRIX)
    assert b"PK\x06\x06" in Path("in.npz").read_bytes()
    np.testing.assert_array_equal(echo(cli, "in.npz", MATRIX), MATRIX)


def test_safetensors(cli):
    arrays = {**ARRAYS, "größe": counting(ml_dtypes.bfloat16, (3,))}
    safetensors.numpy.save_file(arrays, "in.safetensors", metadata={"format": "np"})
    done = cli("run", identity_model(arrays), "-i", "in.safetensors", "-o", "out.safetensors", "-o", "out.npz")
    assert done.stderr == ""
    assert_echoed(safetensors.numpy.load_file("out.safetensors"), arrays)
    assert_echoed(dict(np.load("out.npz")), {**arrays, "größe": counting("f4", (3,))})


def test_sharded_safetensors(cli):
    arrays = {"a": MATRIX, "b": MATRIX + 1}
    Path("shards").mkdir()
    for name, array in arrays.items():
        safetensors.numpy.save_file({name: array}, f"shards/{name}.safetensors")
    index = {"metadata": {"total_size": 48}, "weight_map": {name: f"{name}.safetensors" for name in arrays}}
    Path("shards/index.json").write_text(json.dumps(index, indent=2))
    cli("run", identity_model(arrays), "-i", "shards/index.json", "-o", "out.npz")
    assert_echoed(dict(np.load("out.npz")), arrays)


def test_tied_tensors_are_found_under_each_name(cli):
    torch = pytest.importorskip("torch")
    module = torch.nn.Module()
    module.a = module.b = torch.nn.Parameter(torch.tensor(MATRIX))
    pytest.importorskip("safetensors.torch").save_model(module, "in.safetensors")
    assert len(safetensors.numpy.load_file("in.safetensors")) == 1
    cli("run", identity_model({"a": MATRIX, "b": MATRIX}), "-i", "in.safetensors", "-o", "out.npz")
    assert_echoed(dict(np.load("out.npz")), {"a": MATRIX, "b": MATRIX})

    torch.save(module.state_dict(), "weights.pt")
    assert "torch.save" in refusal(cli, "weights.pt")


def test_the_content_decides_the_format(cli):
    np.savez("in.npz", x=MATRIX)
    Path("in.npz").rename("IN.NPY")
    np.testing.assert_array_equal(echo(cli, "IN.NPY", MATRIX), MATRIX)
    np.testing.assert_array_equal(echo(cli, "x=IN.NPY", MATRIX), MATRIX)


def test_a_bundle_has_the_same_bytes_in_any_time_zone(cli):
    model = identity_model({"x": MATRIX})
    for zone in ["AAA+11", "BBB-13"]:
        cli("run", model, "-o", f"{zone}.NPZ", env={**os.environ, "TZ": zone})
    assert Path("AAA+11.NPZ").read_bytes() == Path("BBB-13.NPZ").read_bytes()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}, None]), "Python objects"),
        (np.array(["text"]), "text, not numbers"),
        (np.zeros(2, np.clongdouble), "'<c32' is not supported"),
        (np.zeros(2, [("a", "f4")]), "named fields"),
        (np.zeros(2, ml_dtypes.bfloat16), "bfloat16"),
        (np.zeros(2, "datetime64[s]"), "'<M8[s]' is not supported"),
    ],
)
def test_arrays_that_are_not_plain_numbers(cli, array, cause):
    np.save("x.npy", array)
    np.savez("in.npz", x=array)
    assert cause in refusal(cli, "x.npy")
    assert cause in refusal(cli, "in.npz")


def test_damaged_and_foreign_files(cli):
    np.save("x.npy", MATRIX)
    np.savez("in.npz", x=MATRIX)
    safetensors.numpy.save_file({"x": MATRIX}, "in.safetensors")
    for path in ["x.npy", "in.npz", "in.safetensors"]:
        Path("cut").write_bytes(Path(path).read_bytes()[:-3])
        assert "truncated" in refusal(cli, "cut")

    Path("flipped").write_bytes(Path("in.npz").read_bytes().replace(MATRIX.tobytes(), (MATRIX + 1).tobytes()))
    assert "CRC" in refusal(cli, "flipped")
    Path("twice").write_bytes(Path("x.npy").read_bytes() * 2)
    assert "several arrays" in refusal(cli, "twice")
    Path("pickled").write_bytes(pickle.dumps(MATRIX))
    assert "pickle" in refusal(cli, "pickled")
    assert "No such file" in refusal(cli, "absent.npy")


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("f8", "f4"), ("f4", "f2"), ("i4", "i8"), ("i8", "i4"), ("u8", "i1"), ("?", "i8"), ("i8", "f4"), ("?", "f4")],
)
def test_arrays_take_the_type_that_the_model_wants(cli, given, wanted):
    array = (np.arange(40) / 3).astype(given)
    np.save("x.npy", array)
    np.testing.assert_array_equal(echo(cli, "x.npy", array.astype(wanted)), array.astype(wanted), strict=True)


@pytest.mark.parametrize(
    ("given", "value", "wanted"),
    [("i8", 2**31, "i4"), ("i4", -1, "u8"), ("u8", 2**63, "i8"), ("i2", 256, "u1"), ("i8", 2, "?")],
)
def test_a_value_that_does_not_fit_is_refused(cli, given, value, wanted):
    np.save("x.npy", np.array([1, value], given))
    message = refusal(cli, "x.npy", np.zeros(2, wanted))
    assert "input 'x'" in message
    assert "element 1" in message
    assert f"is {value}, which does not fit" in message


def test_floats_are_not_taken_for_integers(cli):
    np.save("x.npy", np.ones(2))
    assert "input 'x' must be i64[2], but got f64[2]" in refusal(cli, "x.npy", np.zeros(2, "i8"))
