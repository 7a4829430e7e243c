"""What `torch.compile` calls: AOTAutograd with Tenon as the compiler of its graphs."""

import collections
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from tenon._core import Error
from tenon.torch._decompositions import decompositions
from tenon.torch._lowering import example_of, is_tensor, source_of, why_unsupported
from tenon.torch._partition import Partition
from tenon.torch._program import VISIBLE_OUTPUTS, Program
from tenon.torch._sizes import names_in
from tenon.torch.aten import TABLE

_OPTIONS = (
    "freeze",
    "no_fallback",
    "threads",
    "precision",
    "quantize",
    "backend",
    "target",
    "no_cache",
    "disable_pass",
    "dump_after",
)


class FallbackWarning(UserWarning):
    """Names the operators of a graph that run in PyTorch."""


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The back end "tenon". It has nothing to tune, so every `mode` is the same."""
    options = dict(options or {})
    for option in options.keys() - _OPTIONS:
        raise Error(f"the back end has no option {option!r}; its options are {', '.join(_OPTIONS)}")
    if not isinstance(options.get("freeze"), bool | None):
        raise Error(f"freeze must be True, False or None, but is {options['freeze']!r}")
    compiler: Callable[..., Callable[..., Any]] = aot_autograd(
        fw_compiler=functools.partial(_compile, options, may_freeze=False),
        inference_compiler=functools.partial(_compile, options, may_freeze=options.get("freeze") is not False),
        partition_fn=_split_passes,
        decompositions=decompositions(),
    )
    return compiler(module, example_inputs)


def _compile(options: Mapping[str, Any], module: GraphModule, _inputs: object, *, may_freeze: bool) -> Program:
    partition = Partition(module.graph)
    if partition.fallbacks:
        report = _report(partition.fallbacks)
        if options.get("no_fallback"):
            raise Error(f"fallback is switched off, but {report}")
        warnings.warn(report, FallbackWarning, stacklevel=1)
    return Program(module, partition, _weights_of(module) if may_freeze else set(), options)


def _report(fallbacks: Mapping[Node, str]) -> str:
    groups = collections.defaultdict(list)
    for node, reason in fallbacks.items():
        groups[str(node.target), reason].append(node)
    lines = ["these operators run in PyTorch:"]
    for (operator, reason), nodes in groups.items():
        lines.append(f"{operator}{f' ({len(nodes)} times)' if len(nodes) > 1 else ''}: {reason}")
        lines += source_of(nodes[0]).splitlines()
    return "\n".join(lines)


def _weights_of(module: GraphModule) -> set[Node]:
    """The inputs that are parameters or buffers of fixed sizes, and that the graph does not write."""
    context = torch._guards.TracingContext.try_get()
    facts = context and context.fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    if facts is None or len(facts.input_info) != len(inputs):
        return set()
    written = {place for place, use in enumerate(facts.input_info) if use.mutates_data or use.mutates_metadata}
    static = (inputs[place] for place in facts.static_input_indices if place not in written)
    tensors = ((node, example_of(node)) for node in static if is_tensor(node))
    return {node for node, tensor in tensors if not names_in(*tensor.shape, *tensor.stride())}


def _split_passes(joint: GraphModule, inputs: object, **facts: Any) -> tuple[GraphModule, GraphModule]:
    """The forward and the backward graph, between which nothing is saved that Tenon would not read."""
    for node in joint.graph.nodes:
        if node.target in TABLE and TABLE[node.target].unread and why_unsupported(node) is None:
            for position in TABLE[node.target].unread:
                node.update_arg(position, None)
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **facts)
    forward.graph.output_node().meta[VISIBLE_OUTPUTS] = facts["num_fwd_outputs"]
    return forward, backward
