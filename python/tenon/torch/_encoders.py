"""The fused operators that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call, in plain ones."""

import math
from typing import Any

import torch
import torch.nn.functional as F

_PADDING_MASK = 1  # The `mask_type` of a mask [batch, keys]. The others broadcast to the scores as they are.


def multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """`aten._native_multi_head_attention`, whose mask hides a key wherever it is not 0."""
    if query.is_nested:
        return NotImplemented
    layers = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*layer).unflatten(-1, (heads, width // heads)).transpose(1, 2) for layer in layers)
    bias = None if mask is None else q.new_zeros(mask.shape).masked_fill(mask != 0, -math.inf)
    if bias is not None and mask_type == _PADDING_MASK and bias.dim() == 2:
        bias = bias[:, None, None]
    if need_weights:
        scores = q @ k.transpose(-1, -2) / math.sqrt(width // heads)
        weights = (scores if bias is None else scores + bias).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_attn_weights else weights
    else:
        mixed, weights = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=bias)[0], None
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def encoder_layer(
    x: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    first_gain: Any,
    first_bias: Any,
    second_gain: Any,
    second_bias: Any,
    up_weight: Any,
    up_bias: Any,
    down_weight: Any,
    down_bias: Any,
    mask: Any = None,
    mask_type: int | None = None,
) -> Any:
    """`aten._transformer_encoder_layer_fwd`."""
    if x.is_nested:
        return NotImplemented

    def attend(x: Any) -> Any:
        parameters = qkv_weight, qkv_bias, out_weight, out_bias
        return multi_head_attention(x, x, x, width, heads, *parameters, mask, need_weights=False, mask_type=mask_type)[
            0
        ]

    def feed_forward(x: Any) -> Any:
        return F.linear((F.gelu if use_gelu else F.relu)(F.linear(x, up_weight, up_bias)), down_weight, down_bias)

    for block, norm in ((attend, (first_gain, first_bias)), (feed_forward, (second_gain, second_bias))):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *norm, epsilon))
        else:
            x = F.layer_norm(x + block(x), [width], *norm, epsilon)
    return x
