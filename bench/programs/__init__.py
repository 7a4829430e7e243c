"""Programs written for ONNX Runtime, run unchanged on it and on `tenon.onnxruntime`."""
