"""`tenon.backend`, where ONNX Runtime keeps its own."""

from tenon.backend import is_compatible, prepare, run_model, run_node, supports_device

__all__ = ["is_compatible", "prepare", "run", "run_model", "run_node", "supports_device"]

run = run_model
