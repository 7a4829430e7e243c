"""The operators that PyTorch is asked to write in terms of others."""

import functools
from collections.abc import Callable
from typing import Any

from torch._decomp import _core_aten_decompositions_post_autograd, decomposition_table

from tenon.torch import _encoders
from tenon.torch.aten import TABLE
from tenon.torch.aten.table import operator_named

# Beyond those that lead to PyTorch's core operators.
_FURTHER = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional batch_norm_backward
    native_batch_norm adaptive_max_pool2d adaptive_max_pool3d grid_sampler_2d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    narrow_copy permute_copy unbind_copy view_copy dist
"""


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's decompositions, but for the operators that Tenon takes whole."""
    table = dict(_core_aten_decompositions_post_autograd())
    for name in _FURTHER.split():
        overloads = (operator_named(f"{name}.{overload}") for overload in ("default", "vec", "int"))
        table |= {each: decomposition_table[each] for each in overloads if each in decomposition_table}
    table[operator_named("_native_multi_head_attention")] = _encoders.multi_head_attention
    table[operator_named("_transformer_encoder_layer_fwd")] = _encoders.encoder_layer
    return {operator: function for operator, function in table.items() if operator not in TABLE}
