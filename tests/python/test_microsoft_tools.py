"""What ONNX Runtime's optimiser and quantiser make of a plain model runs, and gives ONNX Runtime's results."""

import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import tenon
from graphs import generators_of, model_of, noise
from microsoft import assert_close, peer_outputs

NETWORK = model_of(
    """(float[n,4,8,8] image) => (float[n,10] y) {
        c = Conv<pads=[1,1,1,1]>(image, filters, offsets)
        l = LeakyRelu<alpha=0.1>(c)
        s = Sigmoid(l)
        m = Mul(l, s)
        a = Add(m, image)
        j = Concat<axis=1>(a, s)
        p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(j)
        g = GlobalAveragePool(p)
        f = Flatten(g)
        d = Gemm<transB=1>(f, first, bias)
        r = Relu(d)
        w = MatMul(r, second)
        h = Mul(w, half)
        y = Softmax(h)
    }""",
    filters=noise(4, 4, 3, 3) / 4,
    offsets=noise(4),
    first=noise(16, 8),
    bias=noise(16),
    second=noise(16, 10) / 4,
    half=0.5,
)
FEEDS = {"image": noise(6, 4, 8, 8)}


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter([FEEDS])

    def get_next(self):
        return next(self.left, None)


def optimised(model, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model, options)
    return path.read_bytes()


def own_operators(model):
    return {node.op_type for node in onnx.load_from_string(model).graph.node if node.domain == "com.microsoft"}


def test_an_optimised_model_has_the_kernels_of_the_plain_one(tmp_path):
    model = optimised(NETWORK, tmp_path / "optimised.onnx")
    assert own_operators(model) >= {"FusedConv", "FusedGemm", "FusedMatMul"}
    compiled = tenon.compile(model, no_fallback=True)
    assert_close(compiled.run(FEEDS).values(), peer_outputs(NETWORK, FEEDS))
    assert generators_of(compiled) == generators_of(tenon.compile(NETWORK))


@pytest.mark.parametrize("is_static", [False, True])
def test_a_quantised_model(is_static, tmp_path):
    plain, path = onnx.load_from_string(NETWORK), tmp_path / "quantised.onnx"
    # Without the reduced range, ONNX Runtime's sums saturate on a CPU that lacks VNNI.
    if is_static:
        options = {"quant_format": quantization.QuantFormat.QOperator, "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(plain, path, Samples(), reduce_range=True, **options)
    else:
        quantization.quantize_dynamic(plain, path, op_types_to_quantize=["MatMul"], reduce_range=True)
    model = optimised(path, tmp_path / "optimised.onnx")
    assert own_operators(model) >= (
        {"QLinearAdd", "QLinearConcat", "QGemm"} if is_static else {"DynamicQuantizeMatMul"}
    )
    results = tenon.compile(model, no_fallback=True).run(FEEDS)
    assert_close(results.values(), peer_outputs(model, FEEDS), tolerance=0.01)
