"""ATen's operators in Tenon's operations, one module for each family. Importing it fills `TABLE`."""

from tenon.torch.aten import creation, indexing, linear, norms, pointwise, pooling, reductions, views
from tenon.torch.aten.table import TABLE

__all__ = ["TABLE", "creation", "indexing", "linear", "norms", "pointwise", "pooling", "reductions", "views"]
