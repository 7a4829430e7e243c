"""Nodes that Tenon runs as one model, which is compiled when its inputs first come."""

import collections
import itertools
import logging
import operator
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

import tenon
from tenon import _ops as ops
from tenon._ops import Graph, Value
from tenon.torch import _layouts as layouts
from tenon.torch._layouts import Located, Memory
from tenon.torch._lowering import Lowering, example_of
from tenon.torch._sizes import Formula, Symbols, expression_of, formula_of
from tenon.torch._weights import Freezer, move_out_of_files
from tenon.torch.aten.table import Size

log = logging.getLogger("tenon.torch")


@dataclass(frozen=True)
class Variant:
    """The model for one number of threads and one layout of each input. Its inputs end with sizes and seeds."""

    model: tenon.Model
    sizes: Sequence[Formula]
    seeds: int
    restoring: Sequence[Sequence[int] | None]  # For each output, the permutation from its order in memory.


@dataclass(frozen=True)
class Boundary:
    """The tensors that cross a segment's edge."""

    inputs: Sequence[Node]
    weights: Sequence[Node]  # Further inputs, which may become constants.
    outputs: Sequence[Node]
    channels_last: Set[Node]  # Outputs that are to lie so, whatever PyTorch has inferred.


def strides_of(node: Node) -> Formula:
    """The strides that PyTorch has inferred for the node's tensor."""
    return formula_of(tuple(map(expression_of, example_of(node).stride())))


class Segment:
    """A step of a program."""

    def __init__(self, nodes: Sequence[Node], boundary: Boundary, options: Mapping[str, Any]) -> None:
        self.reads: Sequence[Node] = [*boundary.inputs, *boundary.weights]
        self._nodes = nodes
        self._boundary = boundary
        self._options = {name: value for name, value in options.items() if name not in ("freeze", "no_fallback")}
        self._freezer = Freezer(len(boundary.weights), is_trusted=options.get("freeze") is True)

    def __call__(self, values: dict[Node, Any], symbols: Symbols) -> None:
        weights = self._boundary.weights
        frozen = self._freezer.choose(list(map(values.__getitem__, weights)))
        given = [*self._boundary.inputs, *itertools.compress(weights, map(operator.not_, frozen.is_constant))]
        if not frozen.variants:
            # In some files the elements are not aligned, and every run would copy them.
            parameters = (values[node] for node in given if isinstance(values[node], torch.nn.Parameter))
            move_out_of_files([each for each in parameters if each.const_data_ptr() % each.element_size()])
        located = [layouts.locate(values[node]) for node in given]
        threads = self._options.get("threads") or torch.get_num_threads()
        key = (threads, *(each.layout for each in located))
        variant = frozen.variants.get(key)
        if variant is None:
            constants = {node: layouts.locate(values[node]) for node in set(weights).difference(given)}
            inputs = dict(zip(given, located, strict=True))
            variant = frozen.variants[key] = self._compile(inputs, constants, symbols, threads)
            if log.isEnabledFor(logging.DEBUG):
                log.debug("%s\n%s", variant.model.plan(), _profile(variant, located, symbols))
        values.update(zip(self._boundary.outputs, _run(variant, located, symbols), strict=True))

    def _compile(
        self, inputs: Mapping[Node, Located], constants: Mapping[Node, Located], symbols: Symbols, threads: int
    ) -> Variant:
        leaves: dict[str, Formula] = {}
        seeds: list[Value] = []

        def leaf(expression: Any) -> Size:
            leaves[str(expression)] = formula_of(expression)
            return ops.symbol(str(expression))

        def random_key(graph: Graph) -> Value:
            seeds.append(graph.input(f"seed {len(seeds)}", "i64", []))
            return ops.bitcast(seeds[-1], "u64")

        lowering = Lowering(leaf, random_key)
        graph = lowering.graph
        for node, located in inputs.items():
            lowering.values[node] = layouts.as_input(graph, node.name, located, lowering.sizes.shape(example_of(node)))
        for node in filter(constants.__contains__, self._boundary.weights):
            lowering.values[node] = layouts.as_constant(graph, constants[node])
        for node in self._nodes:
            lowering.lower(node)
        for name in leaves:
            graph.input(f"size {name}", "bool", [0, ops.symbol(name)])
        orders = [self._order_of(node, symbols) for node in self._boundary.outputs]
        for node, order in zip(self._boundary.outputs, orders, strict=True):
            graph.output(f"{node.name} out", ops.permute(lowering.values[node], order))

        model = tenon.compile(graph.blueprint(), **{**self._options, "threads": threads})
        counts = len(self._nodes), len(constants), threads
        log.info("compiled %d nodes with %d frozen weights for %d threads: %s", *counts, model.stats)
        restoring = [None if order == sorted(order) else layouts.inverse_of(order) for order in orders]
        return Variant(model, list(leaves.values()), len(seeds), restoring)

    def _order_of(self, node: Node, symbols: Symbols) -> list[int]:
        if node in self._boundary.channels_last:
            return [0, *range(2, example_of(node).dim()), 1]
        return layouts.order_of(strides_of(node)(symbols))


def _memory(variant: Variant, inputs: Sequence[Located], seeds: Any, symbols: Symbols) -> list[Memory]:
    memory = []
    for located in inputs:
        memory.append(located.memory)
        if located.starts:
            memory.append(layouts.as_sizes(located.starts))
    memory += [("i64", (), seeds.const_data_ptr() + 8 * number) for number in range(variant.seeds)]
    return memory + [layouts.as_sizes([size(symbols)]) for size in variant.sizes]


def _run(variant: Variant, inputs: Sequence[Located], symbols: Symbols) -> list[Any]:
    seeds = torch.randint(2**63 - 1, (variant.seeds,), device="cpu") if variant.seeds else None
    results = map(torch._C._from_dlpack, ops.run(variant.model, _memory(variant, inputs, seeds, symbols)))
    with torch._C._AutoDispatchBelowADInplaceOrView():  # Autograd must not take them for views.
        return [each.permute(order) if order else each for each, order in zip(results, variant.restoring, strict=True)]


def _profile(variant: Variant, inputs: Sequence[Located], symbols: Symbols) -> str:
    """Each kernel's time in the faster of two more runs, with the first node that it computes."""
    seeds = torch.arange(variant.seeds, device="cpu")
    seconds = min((ops.time_steps(variant.model, _memory(variant, inputs, seeds, symbols)) for _ in range(2)), key=sum)
    steps = (step for region in variant.model.plan(json=True)["regions"] for step in region["steps"])
    totals: dict[str, float] = collections.defaultdict(float)
    names: dict[int, str] = {}
    for step, spent in zip(steps, seconds, strict=True):
        totals[names.setdefault(step["kernel"], " ".join([f"kernel{step['kernel']}", *step["sources"][:1]]))] += spent
    return "\n".join(f"{totals[name] * 1e3:9.3f} ms  {name}" for name in sorted(totals, key=lambda name: -totals[name]))
