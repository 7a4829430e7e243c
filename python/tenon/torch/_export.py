"""A program from `torch.export` as one model, with its parameters as weights."""

import itertools
import logging
import os
import warnings
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils._pytree import SequenceKey, tree_flatten_with_path, tree_unflatten

from tenon import _ops as ops
from tenon._core import Blueprint, Error
from tenon.torch._decompositions import decompositions
from tenon.torch._layouts import as_constant, locate
from tenon.torch._lowering import Lowering, dtype_of, example_of, is_number, is_tensor, source_of
from tenon.torch._sizes import expression_of
from tenon.torch.aten import TABLE
from tenon.torch.aten.table import Size, UnsupportedError

aten = torch.ops.aten


def load(path: str) -> ExportedProgram:
    """The program that `torch.export.save` wrote."""
    if not os.path.isfile(path):
        raise Error(f"cannot open {path}: there is no such file")
    logger = logging.getLogger("torch.export")
    was_disabled, logger.disabled = logger.disabled, True  # It prints a traceback before it raises.
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise Error(f"PyTorch cannot read {path} as an exported program: {error}") from error
    finally:
        logger.disabled = was_disabled


def blueprint_of(program: ExportedProgram) -> Blueprint:
    """Raises an `Error` that names the node if any of the program would need PyTorch."""
    names = _size_names(program)
    table = {key: value for key, value in torch.export.default_decompositions().items() if key not in TABLE}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = program.run_decompositions(table | decompositions())
    return _Importer(program, names).blueprint()


def _size_names(program: ExportedProgram) -> dict[tuple[str, int], str]:
    """What the user's `Dim`s call the axes of inputs, as far as the program remembers."""
    names = {}
    for node in filter(is_tensor, program.graph.find_nodes(op="placeholder")):
        for axis, size in enumerate(example_of(node).shape):
            if isinstance(size, torch.SymInt):
                facts = size.node.shape_env
                for source in facts.var_to_sources.get(size.node.expr, ()):
                    if name := facts.source_name_to_debug_name.get(source.name):
                        names[node.name, axis] = name
    return names


class _Importer:
    def __init__(self, program: ExportedProgram, names: dict[tuple[str, int], str]) -> None:
        self._program = program
        self._names = names
        self._symbols: dict[Any, Size] = {}
        streams = itertools.count()
        self._lowering = Lowering(self._leaf, lambda graph: graph.stream_key(next(streams)))
        self._graph = self._lowering.graph

    def blueprint(self) -> Blueprint:
        specs = {spec.arg.name: spec for spec in self._program.graph_signature.input_specs}
        self._name_sizes([node for node in self._program.graph.nodes if node.name in specs and is_tensor(node)])
        for node in self._program.graph.nodes:
            try:
                if node.op == "placeholder":
                    self._read_input(node, specs[node.name])
                elif node.op == "output":
                    self._write_outputs(node)
                elif node.target is aten._assert_scalar.default:
                    self._require(example_of(node.args[0]), node.args[1])
                elif node.op == "call_function" and not self._is_idle(node):
                    self._lowering.lower(node)
            except UnsupportedError as error:
                message = f"node '{node.name}' ({node.target}) cannot be compiled: {error}\n{source_of(node)}"
                raise Error(message.rstrip()) from error
        return self._graph.blueprint()

    @staticmethod
    def _is_idle(node: Node) -> bool:
        """Whether its users take its value from the sizes, or it only repeats what the types say."""
        return is_number(node) or node.target is aten._assert_tensor_metadata.default

    def _leaf(self, expression: Any) -> Size:
        if expression not in self._symbols:
            raise UnsupportedError(f"the size {expression} does not follow from those of the inputs")
        return self._symbols[expression]

    def _name_sizes(self, inputs: list[Node]) -> None:
        """Tells each symbol from an axis that is just it, or else from one that is a multiple of it plus a number."""
        axes = [
            (node, axis, expression_of(size)) for node in inputs for axis, size in enumerate(example_of(node).shape)
        ]
        for node, axis, expression in sorted(axes, key=lambda entry: not entry[2].is_Symbol):
            offset, term = expression.as_coeff_Add()
            factor, symbol = term.as_coeff_Mul()
            if symbol.is_Symbol and symbol not in self._symbols and factor > 0:
                name = self._names.get((node.name, axis), f"{node.name}_{axis}")
                size = self._symbols[symbol] = (ops.symbol(name) - int(offset)) // int(factor)
                self._require_range(symbol, size, name if expression is symbol else f"({name} - {offset}) / {factor}")
                self._lowering.sizes.define(expression, ops.symbol(name))
                if factor > 1:
                    self._graph.require_at_most(
                        (ops.symbol(name) - int(offset)) % int(factor), 0, f"{name} must be {expression}"
                    )

    def _require_range(self, symbol: Any, size: Size, name: str) -> None:
        bounds = self._program.range_constraints.get(symbol)
        # Like PyTorch, this lets 0 and 1 pass for a least size of 2, which is only its way to say "any".
        if bounds is not None and bounds.lower > 2:
            self._graph.require_at_most(int(bounds.lower), size, f"{name} is {{1}}, but was exported as at least {{0}}")
        if bounds is not None and isinstance(bounds.upper, sympy.Integer):
            self._graph.require_at_most(size, int(bounds.upper), f"{name} is {{0}}, but was exported as at most {{1}}")

    def _require(self, example: Any, message: str) -> None:
        condition = expression_of(example)
        if condition is sympy.true:
            return
        if not isinstance(condition, sympy.Rel):
            raise UnsupportedError(f"it asserts that {condition}")
        difference = self._lowering.sizes.integer(condition.lhs - condition.rhs, example.node.shape_env)
        distance = ops.greatest(difference, -difference)
        excess = {"==": distance, "!=": 1 - distance, "<=": difference, "<": difference + 1}
        excess |= {">=": -difference, ">": 1 - difference}
        self._graph.require_at_most(excess[condition.rel_op], 0, message)

    def _read_input(self, node: Node, spec: Any) -> None:
        example, values = example_of(node), self._lowering.values
        if spec.kind is not InputKind.USER_INPUT:
            tensor = {**self._program.constants, **self._program.state_dict}.get(spec.target)
            if not isinstance(tensor, torch.Tensor):
                raise UnsupportedError("it is not a tensor")
            if node.users:
                dtype_of(tensor)
                values[node] = as_constant(self._graph, locate(tensor))
        elif is_tensor(node):
            values[node] = self._graph.input(node.name, dtype_of(example), self._lowering.sizes.shape(example))

    def _write_outputs(self, output: Node) -> None:
        for spec in self._program.graph_signature.output_specs:
            if spec.kind is not OutputKind.USER_OUTPUT:
                raise UnsupportedError(f"the program writes to '{spec.target}', which only torch.compile can do")
        results = output.args[0]
        for name, result in zip(_output_names(self._program, len(results)), results, strict=True):
            if isinstance(result, Node) and is_tensor(result):
                self._graph.output(name, self._lowering.values[result])
            elif isinstance(result, Node) and isinstance(example_of(result), torch.SymInt):
                self._graph.output(name, self._graph.size(self._lowering.sizes.size(example_of(result))))
            elif result is not None:
                raise UnsupportedError(f"the output '{name}' is neither a tensor nor a size")


def _output_names(program: ExportedProgram, count: int) -> list[str]:
    """The keys and positions that lead to each result, with "output" in front unless a key comes first."""
    paths, _ = tree_flatten_with_path(tree_unflatten(range(count), program.call_spec.out_spec))
    names = []
    for path, _ in paths:
        steps = [str(step).strip(".[]'") for step in path]
        is_named = bool(path) and not isinstance(path[0], SequenceKey)
        names.append("_".join(steps if is_named else ["output", *steps]))
    return names
