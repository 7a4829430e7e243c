"""Writes one transformer block with seeded weights as ONNX, in the pieces that an exporter would use.

Usage: python examples/transformer_block.py FILE.onnx
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

WIDTH, HEADS, HIDDEN = 128, 4, 512

BLOCK = f"""
<ir_version: 9, opset_import: ["" : 20]>
transformer_block (float[batch, length, {WIDTH}] x) => (float[batch, length, {WIDTH}] y)
<int64[4] split = {{0, 0, {HEADS}, {WIDTH // HEADS}}}, int64[3] merge = {{0, 0, {WIDTH}}},
 float scale = {{{(WIDTH // HEADS) ** -0.5}}}>
{{
  normed = LayerNormalization(x, attention_gain, attention_shift)
  query_rows = MatMul(normed, query_weight)
  key_rows = MatMul(normed, key_weight)
  value_rows = MatMul(normed, value_weight)
  query_heads = Reshape(query_rows, split)
  key_heads = Reshape(key_rows, split)
  value_heads = Reshape(value_rows, split)
  query = Transpose<perm = [0, 2, 1, 3]>(query_heads)
  key = Transpose<perm = [0, 2, 3, 1]>(key_heads)
  value = Transpose<perm = [0, 2, 1, 3]>(value_heads)
  scores = MatMul(query, key)
  scaled = Mul(scores, scale)
  shares = Softmax(scaled)
  context = MatMul(shares, value)
  context_heads = Transpose<perm = [0, 2, 1, 3]>(context)
  context_rows = Reshape(context_heads, merge)
  projected = MatMul(context_rows, output_weight)
  attended = Add(x, projected)

  renormed = LayerNormalization(attended, feed_gain, feed_shift)
  widened = MatMul(renormed, up_weight)
  biased = Add(widened, up_bias)
  activated = Gelu(biased)
  narrowed = MatMul(activated, down_weight)
  y = Add(attended, narrowed)
}}
"""

WEIGHTS: dict[str, tuple[int, ...]] = {
    **{f"{name}_weight": (WIDTH, WIDTH) for name in ("query", "key", "value", "output")},
    **{f"{norm}_{part}": (WIDTH,) for norm in ("attention", "feed") for part in ("gain", "shift")},
    "up_weight": (WIDTH, HIDDEN),
    "up_bias": (HIDDEN,),
    "down_weight": (HIDDEN, WIDTH),
}


def transformer_block() -> onnx.ModelProto:
    """The block, for any batch size and sequence length."""
    model = onnx.parser.parse_model(BLOCK)
    for node in model.graph.node:
        node.name = node.output[0]
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        values = random.normal(1 if name.endswith("gain") else 0, shape[0] ** -0.5, shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    return model


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_bytes(transformer_block().SerializeToString())
