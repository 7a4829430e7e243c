"""Tenon as a back end of PyTorch.

fast = torch.compile(module, backend="tenon")
"""

from tenon.torch._backend import FallbackWarning, backend

__all__ = ["FallbackWarning", "backend"]
