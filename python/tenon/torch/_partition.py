"""Divides an FX graph between Tenon and PyTorch, in as few turns as its dependencies allow."""

import enum
import operator
from collections.abc import Iterable

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from tenon.torch._lowering import example_of, is_number, why_unsupported
from tenon.torch._sizes import bindings_of, expression_of, formula_of, names_in

aten = torch.ops.aten

# These read nothing but a tensor's description, or check something. No compiler would take them over.
_BOOKKEEPING = ("aten::sym_", "aten::_assert", "aten::_functional_assert")


class Role(enum.Enum):
    """Who computes a node."""

    GIVEN = enum.auto()
    TENON = enum.auto()
    TORCH = enum.auto()
    VIEW = enum.auto()  # Costs nothing, so whoever needs it makes it again.
    FORMULA = enum.auto()  # A number that follows from the sizes of the inputs.


class Partition:
    """Each node's role and turn. PyTorch has the even turns, and Tenon the odd ones."""

    def __init__(self, graph: Graph) -> None:
        self.roles: dict[Node, Role] = {}
        self.turns: dict[Node, int] = {}
        self.fallbacks: dict[Node, str] = {}  # The operators that PyTorch must run, and why.
        given = graph.find_nodes(op="placeholder")
        self._given_symbols = {name for node in given for name, _ in bindings_of(example_of(node))}
        self.symbols = set(self._given_symbols)
        self._strided_sources = {_base_of(node.args[0]) for node in graph.nodes if _reads_storage(node)}
        for node in graph.nodes:
            if node.op != "output" and node.target is not aten._assert_tensor_metadata.default:
                self._place(node)

    def with_ingredients(self, nodes: Iterable[Node], *roles: Role) -> set[Node]:
        """`nodes`, and those of the given roles that they are computed from."""
        found, waiting = set(), list(nodes)
        while waiting:
            node = waiting.pop()
            if node not in found:
                found.add(node)
                if self.roles[node] is not Role.FORMULA:
                    waiting += [operand for operand in node.all_input_nodes if self.roles[operand] in roles]
        return found

    def _place(self, node: Node) -> None:
        role = self.roles[node] = self._role_of(node)
        turn = 0 if role is Role.FORMULA else max((self.turns[operand] for operand in node.all_input_nodes), default=0)
        self.turns[node] = turn | 1 if role is Role.TENON else turn + turn % 2 if role is Role.TORCH else turn
        if role is Role.TORCH:
            self.symbols.update(name for each in tree_leaves(example_of(node)) for name, _ in bindings_of(each))

    def _role_of(self, node: Node) -> Role:
        if node.op in ("placeholder", "get_attr"):
            return Role.GIVEN
        if is_number(node) and self._is_formula(example_of(node)):
            return Role.FORMULA
        if node.target is operator.getitem:
            source = self.roles[node.args[0]]
            return Role.TORCH if source is Role.GIVEN else source
        reason = why_unsupported(node, self.symbols)
        is_view = getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default
        if reason is None and not is_view and node in self._strided_sources and not _fills_storage(example_of(node)):
            reason = "as_strided reads the memory around it"
        if reason is None:
            return Role.VIEW if is_view else Role.TENON
        name = node.target.name() if isinstance(node.target, torch._ops.OperatorBase) else None
        if name is not None and not name.startswith(_BOOKKEEPING):
            self.fallbacks[node] = reason
        return Role.TORCH

    def _is_formula(self, number: object) -> bool:
        if not names_in(number) <= self._given_symbols:
            return False
        try:
            formula_of(expression_of(number))
        except NotImplementedError:
            return False
        return True


def _reads_storage(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.name().startswith("aten::as_strided")


def _base_of(node: Node) -> Node:
    while getattr(node.target, "is_view", False) or node.target is operator.getitem:
        node = node.args[0]
    return node


def _fills_storage(example: object) -> bool:
    """Whether Tenon's dense result would be all the memory that PyTorch's has."""
    return all(
        expression_of(each.untyped_storage().nbytes()) == expression_of(each.numel() * each.element_size())
        for each in tree_leaves(example)
        if isinstance(each, torch.Tensor)
    )
