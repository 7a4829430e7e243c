"""Runs an FX graph: segments in Tenon, and the nodes between them in PyTorch."""

import contextlib
import operator
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, Protocol

import torch
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves

from tenon.torch._layouts import with_strides
from tenon.torch._lowering import example_of, is_number, is_tensor
from tenon.torch._partition import Partition, Role
from tenon.torch._segment import Boundary, Segment, strides_of
from tenon.torch._sizes import Formula, bindings_of, expression_of, formula_of, names_in

# In the output node's `meta`: how many outputs the user gets. The others are only saved for the backward pass.
VISIBLE_OUTPUTS = "tenon_visible_outputs"


class Step(Protocol):
    """Adds values of nodes, and perhaps of symbols, to those of a run."""

    reads: Sequence[Node]

    def __call__(self, values: dict[Node, Any], symbols: dict[str, int]) -> None: ...


class Restride:
    """Gives tensors the strides that PyTorch has inferred, which its views and its users count on."""

    def __init__(self, nodes: Sequence[Node], symbols: Set[str]) -> None:
        plain = [node for node in nodes if is_tensor(node) and example_of(node).layout == torch.strided]
        self.reads: Sequence[Node] = [node for node in plain if names_in(*example_of(node).stride()) <= symbols]
        self._strides = [(node, strides_of(node)) for node in self.reads]

    def __call__(self, values: dict[Node, Any], symbols: dict[str, int]) -> None:
        for node, strides in self._strides:
            values[node] = with_strides(values[node], strides(symbols))


class Evaluate:
    """Computes a number from the symbols."""

    def __init__(self, node: Node) -> None:
        self.reads: Sequence[Node] = ()
        self._node = node
        self._formula: Formula = formula_of(expression_of(example_of(node)))

    def __call__(self, values: dict[Node, Any], symbols: dict[str, int]) -> None:
        values[self._node] = self._formula(symbols)


class Call:
    """Runs a node in PyTorch, and learns the sizes that depend on its data."""

    def __init__(self, node: Node, symbols: Set[str], *, hides_view: bool) -> None:
        self.reads: Sequence[Node] = node.all_input_nodes
        self._node = node
        self._restride = Restride(self.reads, symbols)
        self._context = torch._C._AutoDispatchBelowADInplaceOrView if hides_view else contextlib.nullcontext
        examples = enumerate(tree_leaves(example_of(node)))
        self._bindings = [(place, name, read) for place, each in examples for name, read in bindings_of(each)]

    def __call__(self, values: dict[Node, Any], symbols: dict[str, int]) -> None:
        node = self._node
        self._restride(values, symbols)
        with self._context():
            result = node.target(*map_arg(node.args, values.get), **map_arg(node.kwargs, values.get))
        values[node] = result
        for place, name, read in self._bindings:
            if name not in symbols:
                symbols[name] = read(tree_leaves(result)[place])


class Program:
    """What AOTAutograd calls in place of a graph."""

    def __init__(self, module: GraphModule, partition: Partition, weights: Set[Node], options: Mapping[str, Any]):
        self._boxed_call = True  # It takes a list, and empties it so that saved tensors are freed early.
        graph = module.graph
        self._inputs = graph.find_nodes(op="placeholder")
        self._attributes = {node: operator.attrgetter(node.target)(module) for node in graph.find_nodes(op="get_attr")}
        self._bindings: dict[str, tuple[Node, Callable[[Any], int]]] = {
            name: (node, read) for node in self._inputs for name, read in bindings_of(example_of(node))
        }
        output = graph.output_node()
        self._outputs = output.args[0]
        visible = [node for node in self._outputs[: output.meta.get(VISIBLE_OUTPUTS)] if isinstance(node, Node)]
        steps = _Planner(partition, output.all_input_nodes, visible, weights, options).steps()
        last_readers = {node: step for step in steps for node in step.reads if output not in node.users}
        self._steps = [
            (step, [node for node in step.reads if last_readers.get(node) is step and node not in weights])
            for step in steps
        ]

    def __call__(self, arguments: list[Any]) -> list[Any]:
        values = dict(zip(self._inputs, arguments, strict=True))
        values.update(self._attributes)
        arguments.clear()
        symbols = {name: read(values[node]) for name, (node, read) in self._bindings.items()}
        for step, finished in self._steps:
            step(values, symbols)
            for node in finished:
                values.pop(node, None)
        return list(map_arg(self._outputs, values.get))


class _Planner:
    def __init__(
        self,
        partition: Partition,
        outputs: Sequence[Node],
        visible: Sequence[Node],
        weights: Set[Node],
        options: Mapping[str, Any],
    ) -> None:
        self._partition, self._visible, self._weights, self._options = partition, visible, weights, options
        roles, turns = partition.roles, partition.turns
        called = [node for node, role in roles.items() if role is Role.TORCH]
        called += [node for node in outputs if roles[node] in (Role.VIEW, Role.FORMULA)]
        self._in_torch = partition.with_ingredients(called, Role.VIEW, Role.FORMULA)
        self._segments = {
            turn: partition.with_ingredients(
                (n for n in roles if roles[n] is Role.TENON and turns[n] == turn), Role.VIEW
            )
            for turn in range(1, max(turns.values(), default=0) + 1, 2)
        }
        calls = (node for node in self._in_torch if roles[node] is not Role.FORMULA)
        self._seen_by_torch = {*visible, *(operand for node in calls for operand in node.all_input_nodes)}
        self._crossing = {*outputs, *self._seen_by_torch}
        for members in self._segments.values():
            self._crossing.update(
                operand for node in members for operand in node.all_input_nodes if operand not in members
            )

    def steps(self) -> list[Step]:
        partition = self._partition
        steps: list[Step] = []
        for turn in range(0, max(partition.turns.values(), default=0) + 2, 2):
            nodes = (n for n, own in partition.turns.items() if n in self._in_torch and own + own % 2 == turn)
            steps += map(self._torch_step, nodes)
            if any(node in self._crossing for node in self._segments.get(turn + 1, ())):
                steps.append(self._segment(self._segments[turn + 1]))
        return [*steps, Restride(self._visible, partition.symbols)]

    def _torch_step(self, node: Node) -> Step:
        role = self._partition.roles[node]
        if role is Role.FORMULA:
            return Evaluate(node)
        # Autograd forbids writing to a result that it knows to be a view.
        return Call(node, self._partition.symbols, hides_view=role is Role.VIEW and node in self._visible)

    def _segment(self, members: Set[Node]) -> Segment:
        roles = self._partition.roles
        nodes = [node for node in roles if node in members]
        operands = dict.fromkeys(operand for node in nodes for operand in node.all_input_nodes)
        inputs = [node for node in operands if node not in members and not is_number(node)]
        outputs = [node for node in nodes if roles[node] is Role.TENON and node in self._crossing]
        boundary = Boundary(
            [node for node in inputs if node not in self._weights],
            [node for node in inputs if node in self._weights],
            outputs,
            _images(nodes) - self._seen_by_torch,
        )
        return Segment(nodes, boundary, self._options)


def _images(nodes: Sequence[Node]) -> set[Node]:
    """The results of convolutions and what follows from them in the same rank, which Tenon keeps with channels last."""
    ranks: dict[Node, int] = {}
    for node in nodes:
        rank = example_of(node).dim() if is_tensor(node) else None
        inherited = next((ranks[each] for each in node.all_input_nodes if each in ranks), None)
        if node.target is torch.ops.aten.convolution.default:
            inherited = rank
        if inherited is not None and rank in (None, inherited) and not getattr(node.target, "is_view", False):
            ranks[node] = inherited
    return set(ranks)
