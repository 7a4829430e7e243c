"""The benchmark of the CUDA back end, which needs a GPU and PyTorch for it."""
