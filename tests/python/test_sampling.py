"""The operators that read images at computed positions, at odd and at free sizes, against ONNX Runtime or NumPy."""

import numpy as np
import pytest

import tenon
from graphs import noise
from one_node import Fixed, assert_close, assert_like_onnx_runtime, run_node


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("corners", "channels"), [(0, 3), (1, 19)])
def test_grid_sample(mode, padding, corners, channels):
    inputs = [noise(2, channels, 13, 9), 1.5 * noise(2, 7, 21, 2)]
    assert_like_onnx_runtime("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=corners)


def test_grid_sample_of_volumes_and_old_names():
    assert_like_onnx_runtime("GridSample", [noise(2, 5, 4, 1, 6), noise(2, 3, 5, 7, 3)], free=True)
    assert_like_onnx_runtime("GridSample", [noise(1, 2, 5, 6), noise(1, 5, 7, 2)], opset=16, mode="bicubic")


def test_what_lies_outside_is_not_read():
    x = np.full((1, 1, 2, 2), np.inf, "f4")
    grid = np.float32([[[[9, 0], [0, -np.inf], [1e30, 1e30]]]])
    assert not run_node("GridSample", [x, grid])[0].any()
    x = np.float32([[[[1, 2], [3, 4]]]])
    assert run_node("GridSample", [x, grid], padding_mode="border")[0].ravel().tolist() == [3, 1.5, 4]


@pytest.mark.parametrize(("size", "corners"), [([3, 1, 17, 35], 0), ([3, 1, 4, 5, 19], 1)])
def test_affine_grid(size, corners):
    theta = noise(3, len(size) - 2, len(size) - 1)
    assert_like_onnx_runtime("AffineGrid", [theta, Fixed(size)], free=True, align_corners=corners)


@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ([17, 23], [3, 5], [2, 3], [1, 1], [1, 2, 0, 1]),
        ([12, 20], [4, 4], [4, 4], [1, 1], [0, 0, 0, 0]),
        ([9, 8, 11], [2, 1, 3], [2, 3, 1], [3, 1, 2], [1, 0, 2, 1, 0, 0]),
        ([50], [8], [3], [1], [0, 2]),
    ],
)
@pytest.mark.parametrize("free", [False, True])
def test_columns_to_image(image, block, strides, dilations, pads, free):
    room = np.array(image) + np.reshape(pads, (2, -1)).sum(0) - (np.array(block) - 1) * dilations
    counts = -(-room // strides)
    columns = noise(2, 3, *block, *counts)
    # ONNX Runtime 1.32 is no judge here: it differs from this sum with three axes.
    padded = np.zeros([2, 3, *(room + (np.array(block) - 1) * dilations)], "f4")
    for tap in np.ndindex(*block):
        starts = np.multiply(tap, dilations)
        padded[(..., *map(slice, starts, starts + room, strides))] += columns[(slice(None), slice(None), *tap)]
    want = padded[(..., *map(slice, pads, np.add(pads[: len(image)], image)))]
    inputs = [columns.reshape(2, -1, np.prod(counts)), Fixed(image), Fixed(block)]
    assert_close(run_node("Col2Im", inputs, free=free, strides=strides, dilations=dilations, pads=pads)[0], want)


@pytest.mark.parametrize(("groups", "offset_groups", "free"), [(1, 1, True), (2, 3, False), (3, 2, False)])
def test_deformable_convolution(groups, offset_groups, free):
    offsets = 2 * noise(2, offset_groups * 12, 5, 9)
    weights = Fixed(noise(6, 18 // groups, 3, 2))
    inputs = [noise(2, 18, 9, 10), weights, offsets, noise(6), noise(2, offset_groups * 6, 5, 9)]
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    assert_like_onnx_runtime("DeformConv", inputs, free=free, group=groups, offset_group=offset_groups, **options)


def regions(count):
    """Boxes of many sizes, of which some reach outside an image of 40 by 60 and one is a point."""
    random = np.random.default_rng(0)
    corners = random.uniform(-6, 50, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(0, 30, (count, 2))]).astype("f4")
    boxes[0] = 5
    return boxes, random.integers(0, 2, count)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "ratio", "channels"), [(10, 2, 3), (16, 1, 21), (16, 0, 21), (10, 0, 3)])
def test_roi_align(mode, opset, ratio, channels):
    options = {"output_height": 3, "output_width": 5, "spatial_scale": 0.5, "sampling_ratio": ratio, "mode": mode}
    inputs = [noise(2, channels, 20, 30), *regions(23)]
    assert_like_onnx_runtime("RoiAlign", inputs, opset=opset, free=opset == 16, **options)


def test_a_region_must_name_an_image():
    with pytest.raises(tenon.Error, match="not in the batch"):
        run_node("RoiAlign", [noise(2, 1, 4, 4), np.float32([[0, 0, 1, 1]]), np.int64([-1])], sampling_ratio=1)


def test_max_roi_pool():
    boxes, images = regions(23)
    inputs = [noise(2, 11, 20, 30), np.column_stack([images, boxes]).astype("f4")]
    assert_like_onnx_runtime("MaxRoiPool", inputs, 0, opset=18, pooled_shape=[3, 4], spatial_scale=0.5)
