"""Whatever users pass as an input gives the same result as a clean array, or an error that names the input."""

import array
import functools
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch

import tenon

DTYPES = [
    *map(np.dtype, ["bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]),
    np.dtype(ml_dtypes.bfloat16),
]
VALUES = np.arange(24).reshape(4, 6) % 7


@functools.cache
def transposer(dtype, rank=2):
    """A model whose result shows where each element of its input was read from."""
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    axes = [f"n{axis}" for axis in range(rank)]
    x, y = (
        onnx.helper.make_tensor_value_info("x", code, axes),
        onnx.helper.make_tensor_value_info("y", code, axes[::-1]),
    )
    graph = onnx.helper.make_graph([onnx.helper.make_node("Transpose", ["x"], ["y"])], "g", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)])
    return tenon.compile(model.SerializeToString())


def assert_reads(value, expected):
    result = transposer(expected.dtype, expected.ndim).run({"x": value})["y"]
    assert type(result) is np.ndarray
    assert (result.dtype, result.shape, result.tobytes()) == (expected.dtype, expected.T.shape, expected.T.tobytes())
    assert result.flags.c_contiguous and result.flags.aligned and result.flags.writeable


def read_only(x):
    x.flags.writeable = False
    return x


LAYOUTS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "strided": lambda x: x[::2, 1::2],
    "reversed": lambda x: x[::-1, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[1], (3, 6)),
    "empty": lambda x: x[:0],
    "read-only": read_only,
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "subclass": lambda x: x.view(np.recarray),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_in_every_layout(dtype):
    assert transposer(dtype).inputs[0].dtype == dtype
    for layout in LAYOUTS.values():
        x = layout(VALUES.astype(dtype))
        assert_reads(x, np.array(x))


@pytest.mark.parametrize("code", [">i2", ">u4", ">i8", ">f2", ">f4", ">f8"])
def test_big_endian(code):
    assert_reads(VALUES.astype(code), VALUES.astype(code[1:]))
    assert_reads(VALUES.astype(code).T, VALUES.astype(np.float32).T)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dlpack(dtype):
    x = torch.from_numpy(VALUES).to(getattr(torch, dtype.name))
    expected = VALUES.astype(dtype)
    assert_reads(x, expected)
    assert_reads(x.T[1::2], expected.T[1::2])
    assert_reads(x[1].expand(3, 6), np.broadcast_to(expected[1], (3, 6)))
    assert_reads(x[:0], expected[:0])


def test_a_tensor_that_records_gradients():
    assert_reads(torch.nn.Parameter(torch.ones(2, 3)) * 2, np.full((2, 3), 2, np.float32))


@pytest.mark.parametrize("value", [3, 3.0, np.float64(3), np.uint8(3), np.array(3.0, np.float32), torch.tensor(3)])
def test_rank_0(value):
    assert_reads(value, np.array(3, np.float32))


def test_lists_and_buffers():
    assert_reads([[1, 2], (3, 4)], np.int32([[1, 2], [3, 4]]))
    assert_reads([[0.1, True]], np.float32([[0.1, 1]]))
    assert_reads([np.arange(2), np.arange(2)], np.int64([[0, 1], [0, 1]]))
    assert_reads([[]], np.zeros((1, 0), np.int64))
    assert_reads(array.array("q", [5, 6]), np.int64([5, 6]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_any_number_becomes_a_float(dtype):
    assert_reads(VALUES.astype(dtype), VALUES.astype(dtype).astype(np.float32))


def test_a_bool_is_true_for_any_byte_but_0():
    assert_reads(np.uint8([[0, 1, 2, 255]]).view(bool), np.array([[False, True, True, True]]))


def test_a_dense_array_is_not_copied():
    x = np.zeros((500, 500), np.float32)
    model, peaks = transposer(x.dtype), []
    for value in (x, read_only(x.copy()), torch.from_numpy(x), x.T):
        tracemalloc.start()
        model.run({"x": value})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert [peak >= x.nbytes for peak in peaks] == [False, False, False, True]


@pytest.mark.parametrize(
    "value",
    [
        None,
        "text",
        [["1"]],
        [[1], [2, 3]],
        [[None]],
        [[2**70]],
        [[2**31]],
        [[0.5]],
        np.zeros((1, 1), np.complex64),
        np.zeros((1, 1), "datetime64[s]"),
        np.zeros((1, 1), "i2,i2"),
        np.zeros((1, 1), ml_dtypes.float8_e5m2),
        np.zeros((1,) * 40, np.int32),
        torch.zeros(1, 1, dtype=torch.complex64),
        torch.zeros(1, 1, dtype=torch.int32, device="meta"),
        torch.zeros(1, 1, dtype=torch.int32).to_sparse(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_an_array_of_the_type_is_named(value):
    with pytest.raises(tenon.Error, match="'x'"):
        transposer(np.dtype(np.int32)).run({"x": value})
