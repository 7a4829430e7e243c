"""The part of ONNX Runtime's tools that Optimum needs in order to run a model."""
