"""Small ONNX models of each operator, made from the onnx package's cases and from the table below."""

import collections
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

NODE_CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
CASES_OF_AN_OPERATOR = 3

X, H, IMAGE = "float[n,3,8]", "float[8]", "float[1,4,5,5]"
SCALE = "float[], uint8[]"
TREE = (
    "nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[1,0,0], nodes_values=[0.5,0.0,0.0], "
    'nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0], n_targets=1, '
)
# Operators that those cases lack: attributes, and the types of the inputs. One without a free size is a constant.
OTHERS = {
    "com.microsoft": {
        "Attention": ("num_heads=2, unidirectional=1", f"{X}, float[8,24], float[24], int32[n]"),
        "BiasSplitGelu": ("", f"{X}, {H}"),
        "DynamicQuantizeMatMul": ("", f"{X}, uint8[8,4], {SCALE}"),
        "EmbedLayerNormalization": ("", f"int32[n,3], int32[n,3], float[5,8], float[4,8], float[2,8], {H}, {H}"),
        "ExpandDims": ("", f"{X}, int32[]"),
        "FusedConv": ('activation="Clip", activation_params=[0.0,6.0], group=2', f"{IMAGE}, float[2,2,3,3]"),
        "FusedMatMul": ("transB=1, transBatchA=0, alpha=0.5", f"{X}, float[4,8]"),
        "GatherBlockQuantized": ("block_size=16, bits=4", "uint8[4,16], int64[n], float[4,2]"),
        "GroupNorm": ("groups=2, activation=1, channels_last=0", f"{IMAGE}, float[4], float[4]"),
        "GroupQueryAttention": (
            "num_heads=2, kv_num_heads=1, local_window_size=2",
            "float[n,s,16], float[n,s,8], float[n,s,8], float[n,1,p,8], float[n,1,p,8], int32[n], int32[]",
        ),
        "MatMulBnb4": ("K=8, N=4, block_size=16, quant_type=1", f"{X}, uint8[16], float[2]"),
        "MatMulNBits": ("K=32, N=2, bits=4, block_size=16", "float[n,32], uint8[2,2,8], float[4], uint8[2]"),
        "MultiHeadAttention": ("num_heads=2", f"{X}, {X}, {X}, float[24], int32[n]"),
        "NhwcMaxPool": ("kernel_shape=[2,2]", "uint8[n,4,4,2]"),
        "QGemm": ("transB=1", f"uint8[n,8], {SCALE}, uint8[4,8], {SCALE}"),
        "QLinearAveragePool": ("kernel_shape=[2,2], channels_last=1", f"uint8[n,4,4,2], {SCALE}, {SCALE}"),
        "QLinearConcat": ("axis=1", f"{SCALE}, uint8[n,2], {SCALE}, uint8[n,3], {SCALE}"),
        "RotaryEmbedding": ("num_heads=2, rotary_embedding_dim=4", f"{X}, int64[n,3], float[5,2], float[5,2]"),
        "SkipLayerNormalization": ("epsilon=0.1", f"{X}, {X}, {H}, {H}"),
    },
    "ai.onnx.ml": {
        "CategoryMapper": ('cats_int64s=[1,2], cats_strings=["a","b"]', "int64[n]"),
        "FeatureVectorizer": ("inputdimensions=[2,3]", "float[n,2], float[n,4]"),
        "Imputer": ("imputed_value_floats=[1.0,2.0]", "float[n,2]"),
        "LinearRegressor": ("coefficients=[1.0,2.0], intercepts=[1.0], targets=1", "float[n,2]"),
        "LinearClassifier": ("coefficients=[1.0,2.0], intercepts=[1.0], classlabels_ints=[0,1]", "float[n,2]"),
        "OneHotEncoder": ("cats_int64s=[1,2], zeros=0", "int64[n]"),
        "Scaler": ("offset=[1.0,2.0], scale=[1.0,2.0]", "float[n,2]"),
        "TreeEnsembleRegressor": (
            f"{TREE}target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0], target_weights=[1.0,2.0]",
            "float[n,2]",
        ),
    },
}
# A function, and sizes that are computed, one of them from data.
EXPORTED = """<ir_version: 10, opset_import: ["": 21, "own": 1]>
main (float[n,6] x, int64[1] k) => (y, z) <int64[1] rest = {-1}> {
    s = Shape<end=1>(x)
    t = Concat<axis=0>(s, k, rest)
    r = Reshape(x, t)
    y = own.Soft<along=1>(r)
    places = NonZero(x)
    z = Tile(s, k)
}
<domain: "own", opset_import: ["": 21]>
Soft <along> (a) => (b) { b = Softmax<axis: int = @along>(a) }
"""


def from_table() -> Iterator[onnx.ModelProto]:
    """A model for each row of `OTHERS`."""
    for domain, operators in OTHERS.items():
        for operator, (attributes, inputs) in operators.items():
            ports = {f"x{position}": kind for position, kind in enumerate(inputs.split(", "))}
            declared = ", ".join(f"{kind.removesuffix('[]')} {name}" for name, kind in ports.items())
            call = f"{domain}.{operator}{f'<{attributes}>' if attributes else ''}({', '.join(ports)})"
            header = f'<ir_version: 10, opset_import: ["": 21, "{domain}": 1]>'
            model = parser.parse_model(f"{header} main ({declared}) => (y) {{ y = {call} }}")
            for port in list(model.graph.input):
                tensor = port.type.tensor_type
                if all(size.dim_value for size in tensor.shape.dim):
                    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                    ones = np.ones([size.dim_value for size in tensor.shape.dim], dtype)
                    model.graph.initializer.append(numpy_helper.from_array(ones, port.name))
                    model.graph.input.remove(port)
            yield model


def variants(folder: Path, model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """The case with its short inputs as constants, which steer the importer, and then with free sizes too."""
    graph = model.graph
    for port in graph.output:
        port.ClearField("type")
    yield model
    for position, port in list(enumerate(graph.input))[len(graph.input) > 1 :]:
        file = folder / "test_data_set_0" / f"input_{position}.pb"
        if port.type.HasField("tensor_type") and file.stat().st_size < 100:
            graph.initializer.append(onnx.load_tensor(file))
            graph.initializer[-1].name = port.name
            graph.input.remove(port)
    yield model
    for port in graph.input:
        for size in port.type.tensor_type.shape.dim:
            size.dim_param = f"n{size.dim_value}"
    yield model


def models() -> Iterator[bytes]:
    """Their bytes."""
    yield from (model.SerializeToString() for model in [parser.parse_model(EXPORTED), *from_table()])
    cases = collections.defaultdict(list)
    for path in sorted(NODE_CASES.glob("*/model.onnx")):
        if "_expanded" not in path.parent.name:
            model = onnx.load(path)
            cases[model.graph.node[-1].op_type].append((path.parent, model))
    for alike in cases.values():
        for folder, model in alike[:: -(-len(alike) // CASES_OF_AN_OPERATOR)]:
            yield from (variant.SerializeToString() for variant in variants(folder, model))
