"""Comparing `torch.compile(backend="tenon")` with eager PyTorch."""

import copy

import torch
from torch.utils._pytree import tree_leaves


def compiled(function, *, dynamic=False, **options):
    """One graph, all of which Tenon must run unless the options say otherwise."""
    return torch.compile(
        function, backend="tenon", fullgraph=True, dynamic=dynamic, options={"no_fallback": True, **options}
    )


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def assert_same(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def gradients(outputs, inputs):
    """Those of a seeded mix of all the outputs."""
    floats = [each for each in tree_leaves(outputs) if isinstance(each, torch.Tensor) and each.requires_grad]
    seeds = [normal(*each.shape).to(each.dtype) for each in floats]
    return torch.autograd.grad(floats, inputs, seeds, allow_unused=True, materialize_grads=True)


def check_training(module, *inputs, tolerance=1e-4, **options):
    """Outputs, gradients and buffers after one step."""
    ours = copy.deepcopy(module)
    actual, expected = compiled(ours, **options)(*inputs), module(*inputs)
    assert_same(tree_leaves(actual), tree_leaves(expected), tolerance)
    assert_same(gradients(actual, list(ours.parameters())), gradients(expected, list(module.parameters())), tolerance)
    assert_same(list(ours.buffers()), list(module.buffers()), tolerance)
