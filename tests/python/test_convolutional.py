"""Small convolutional networks against PyTorch, what becomes of their layers, and images that do not fit."""

import warnings

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from torch import nn

import tenon


def unit(inputs, outputs, taps, stride=1, groups=1, activation=nn.ReLU):
    convolution = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class Both(nn.Module):
    """Combines the results of two branches."""

    def __init__(self, combine, left, right):
        super().__init__()
        self.combine, self.left, self.right = combine, left, right

    def forward(self, x):
        return self.combine(self.left(x), self.right(x))


def residual(*layers, shortcut=None):
    return Both(torch.add, shortcut or nn.Identity(), nn.Sequential(*layers))


def classifier(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10), nn.BatchNorm1d(10))


def resnet():
    return nn.Sequential(
        unit(3, 32, 7, 2),
        nn.MaxPool2d(3, 2, 1),
        residual(unit(32, 32, 3), unit(32, 32, 3, activation=nn.Identity)),
        nn.ReLU(),
        residual(unit(32, 16, 1), unit(16, 16, 3, 2), unit(16, 64, 1), shortcut=unit(32, 64, 1, 2)),
        classifier(64),
    )


def mobilenet():
    gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(72, 18, 1), nn.SiLU(), nn.Conv2d(18, 72, 1), nn.Sigmoid())
    return nn.Sequential(
        nn.ZeroPad2d((0, 1, 0, 1)),
        nn.Conv2d(3, 24, 3, 2),
        nn.Hardswish(),
        unit(24, 24, 3, 2, groups=24, activation=nn.ReLU6),
        residual(unit(24, 72, 1), unit(72, 72, 5, groups=72), Both(torch.mul, nn.Identity(), gate), unit(72, 24, 1)),
        classifier(24),
    )


def unet():
    def enlarged_beside(mode):
        return lambda skip, x: torch.cat([skip, nn.functional.interpolate(x, size=skip.shape[2:], mode=mode)], 1)

    bottom = Both(enlarged_beside("nearest"), nn.Identity(), nn.Sequential(nn.AvgPool2d(2), unit(32, 20, 3)))
    middle = nn.Sequential(nn.MaxPool2d(2), unit(16, 32, 3), bottom, unit(52, 32, 3))
    return nn.Sequential(
        unit(3, 16, 3),
        Both(enlarged_beside("bilinear"), nn.Identity(), middle),
        nn.ConvTranspose2d(48, 16, 3, 2, 1, output_padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 5, 1),
    )


def generator():
    return nn.Sequential(
        nn.ReflectionPad2d(1),
        nn.Conv2d(3, 32, 3, 2),
        residual(nn.GroupNorm(8, 32), nn.SiLU(), nn.Conv2d(32, 32, 3, padding=1)),
        nn.PixelShuffle(2),
        nn.InstanceNorm2d(8, affine=True),
        nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        nn.ConvTranspose2d(8, 3, 4, 2, 1),
    )


def exported(network, path, exporter):
    """Seeds the network's norms, and writes it with them and with a free batch, height and width."""
    with torch.no_grad():
        for name, tensor in network.eval().state_dict().items():
            if tensor.dim() == 1:
                tensor.uniform_(*((0.5, 1.5) if name.endswith(("weight", "var")) else (-0.5, 0.5)))
    axes = {0: "batch", 2: "height", 3: "width"}
    options = {"dynamo": False, "dynamic_axes": {"x": axes}, "do_constant_folding": False, "opset_version": 17}
    if exporter == "dynamo":
        options = {"dynamic_shapes": (dict.fromkeys(axes, torch.export.Dim.DYNAMIC),), "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.zeros(2, 3, 40, 52),), path, input_names=["x"], output_names=["y"], **options)
    return path


@pytest.mark.parametrize(
    ("make", "exporter"),
    [*((make, "torchscript") for make in (resnet, mobilenet, unet, generator)), (generator, "dynamo")],
)
def test_agrees_with_pytorch_at_any_size(make, exporter, tmp_path):
    torch.manual_seed(0)
    network = make()
    model = tenon.compile(exported(network, tmp_path / "model.onnx", exporter), threads=2)
    assert model.stats.fallback_nodes == 0
    for shape in [(1, 3, 64, 64), (3, 3, 37, 50), (2, 3, 9, 13)]:
        x = torch.randn(shape)
        expected = network(x).detach().numpy()
        y = model.run({"x": x.numpy()})["y"]
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
        assert model.run({"x": x[-1:].numpy()})["y"].tobytes() == y[-1:].tobytes()


def build(nodes, shape="n, 4, h, w", outputs="float[] y", opset=18, **constants):
    header = f'<ir_version: 9, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} main (float[{shape}] x) => ({outputs}) {{ {nodes} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    return model.SerializeToString()


def drawn(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.5, 1.5, shape).astype(np.float32)


def operations_if_right(model, shape=(2, 4, 5, 6)):
    """What is left of the model in its plan, once it has agreed with ONNX Runtime running it as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    feeds = {"x": drawn(*shape)}
    compiled = tenon.compile(model)
    expected = onnxruntime.InferenceSession(model, options).run(None, feeds)
    for got, wanted in zip(compiled.run(feeds).values(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
    return compiled.plan(json=True)["operations"]


CONSTANTS = {"k": drawn(6, 4, 1, 1), "v": drawn(6), "s": drawn(6, 1, 1), "t": drawn(1, 6, 1, 1), "m": drawn(6, 6)}


@pytest.mark.parametrize(
    "nodes",
    [
        "c = Conv(x, k, v) y = BatchNormalization(c, v, v, v, v)",
        "c = Conv(x, k) d = Mul(s, c) e = Sub(t, d) f = Div(e, t) y = Add(f, s)",
        "c = MatMul(x, m) d = Add(c, v) y = Mul(d, v)",
        "a = Flatten<axis = 3>(x) c = Gemm<transB = 1>(a, m, v) y = BatchNormalization(c, v, v, v, v)",
    ],
)
def test_scales_for_each_channel_go_into_the_weights(nodes):
    operations = operations_if_right(build(nodes, "n, 4, h, 6", **CONSTANTS))
    assert operations["add"] == 1
    assert not {"multiply", "subtract", "divide"} & set(operations)


@pytest.mark.parametrize(
    ("nodes", "outputs"),
    [
        ("z = Conv(x, k) y = Mul(z, s)", "float[] y, float[] z"),
        ("c = Conv(x, k) d = Mul(c, s) y = Add(d, c)", "float[] y"),
        ("c = Conv(x, k) y = Mul(c, v)", "float[] y"),
    ],
)
def test_a_scale_stays_if_the_result_has_another_use_or_it_is_not_for_channels(nodes, outputs):
    assert operations_if_right(build(nodes, "n, 4, h, 6", outputs, **CONSTANTS))["multiply"] == 1


def test_weights_that_are_shared_are_scaled_for_each_use_alone():
    nodes = (
        "a = Conv(x, k) y = Mul(a, s) r = Neg(x) b = Conv(r, k) c = Div(b, t) q = Sqrt(x) d = Conv(q, k) z = Add(c, d)"
    )
    assert "multiply" not in operations_if_right(build(nodes, outputs="float[] y, float[] z", **CONSTANTS))


@pytest.mark.parametrize(("weight", "scale"), [(1, np.inf), (1, np.nan), (1e30, 1e30), (1e-30, 1e-30)])
def test_a_scale_that_would_spoil_the_weights_stays(weight, scale):
    constants = {"k": CONSTANTS["k"] * np.float32(weight), "s": CONSTANTS["s"].copy(), "u": np.float32(1 / weight)}
    constants["s"][2] = scale
    assert operations_if_right(build("a = Mul(x, u) c = Conv(a, k) y = Mul(c, s)", **constants))["multiply"] >= 1


@pytest.mark.parametrize(("opset", "values"), [(18, 2), (21, 4)])
def test_group_norm_takes_a_scale_for_each_group_or_channel(opset, values):
    assert operations_if_right(build("y = GroupNormalization<num_groups = 2>(x, g, g)", opset=opset, g=drawn(values)))


@pytest.mark.parametrize("groups", [1, 2, 4, 3, 8])
def test_an_instance_norm_of_a_reshape_takes_any_grouping(groups):
    nodes = "a = Reshape(x, r) y = InstanceNormalization(a, g, g)"
    assert operations_if_right(build(nodes, "n, 4, h, 6", r=np.array([0, groups, -1]), g=drawn(groups)))


def test_a_mean_that_counts_padding_does_not_count_what_overhangs_it():
    window = "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]"
    model = tenon.compile(build(f"y = AveragePool<{window}, ceil_mode = 1, count_include_pad = 1>(x)"))
    x = drawn(1, 4, 6, 8)
    expected = nn.functional.avg_pool2d(torch.from_numpy(x), 3, 2, 1, ceil_mode=True, count_include_pad=True)
    np.testing.assert_allclose(model.run({"x": x})["y"], expected, rtol=1e-6)


BAD_INPUT = [
    ("Conv(x, k)", (1, 4, 2, 9), "spans 3 elements, but the padded input has only 2"),
    ("Conv<dilations = [1, 4], pads = [0, 1, 0, 1]>(x, k)", (1, 4, 9, 5), "spans 9 elements, but .* only 7"),
    ("MaxPool<kernel_shape = [5, 5]>(x)", (1, 4, 9, 4), "spans 5 elements, but the padded input has only 4"),
    ("Conv(x, k)", (1, 3, 9, 9), "the input has 3 channels, but the weights expect 4"),
    ("Conv<group = 2>(x, k)", (1, 4, 9, 9), "the input has 4 channels, but the weights expect 8"),
    ("ConvTranspose(x, k)", (1, 4, 9, 9), "the input has 4 channels, but the weights expect 6"),
    ("ConvTranspose<pads = [2, 0, 2, 0]>(x, k)", (1, 6, 2, 9), "cuts off 4 elements, but at most 3 can go"),
    ("BatchNormalization(x, v, v, v, v)", (1, 4, 9, 9), "there are 6 values for 4 channels"),
]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("node", "shape", "message"), BAD_INPUT)
def test_an_image_that_does_not_fit_names_the_node_and_both_sizes(node, shape, message, symbolic):
    sizes = "n, c, h, w" if symbolic else ", ".join(map(str, shape))
    model = build(f"[layer] y = {node}", sizes, k=drawn(6, 4, 3, 3), v=drawn(6))
    with pytest.raises(tenon.Error, match=f"node 'layer'.*{message}"):
        tenon.compile(model).run({"x": drawn(*shape)})


def steps_of(model):
    return [step for region in model.plan(json=True)["regions"] for step in region["steps"]]


def test_the_plan_names_each_layout():
    nodes = (
        "p = MaxPool<kernel_shape = [2, 2]>(x) a = Conv(p, k) b = Conv(a, wide) c = Flatten<axis = 1>(b) y = Softmax(c)"
    )
    model = tenon.compile(build(nodes, k=drawn(32, 4, 3, 3), wide=drawn(200, 32, 3, 3)))
    layouts = [step["layout"] for step in steps_of(model)]
    assert layouts[-1] == "row-major"
    assert {"NHWC", "Winograd points"} <= set(layouts)
    assert "as NHWC in arena" in model.plan()
    pool = tenon.compile(build("y = MaxPool<kernel_shape = [2, 2]>(x)"))
    assert steps_of(pool)[-1]["layout"] == "NCHW"
