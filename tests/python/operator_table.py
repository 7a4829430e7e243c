"""Writes docs/operators.md from the importer's table of operators and the results of ONNX's node cases."""

import collections
import enum
import os
from pathlib import Path

import onnx

from tenon import _core

NODE_CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"


class Outcome(enum.Enum):
    """How a node case ended."""

    COMPILED = enum.auto()  # Right, with no node left to the interpreter.
    INTERPRETED = enum.auto()  # Right, with some.
    FAILED = enum.auto()  # Refused, or left out since it expects the numbers that NumPy drew.


def operator_of(case):
    """The domain and name of what the case tests. One that expands a function counts towards that function."""
    original = NODE_CASES / case.partition("_expanded")[0]
    node = onnx.load((original if original.exists() else NODE_CASES / case) / "model.onnx").graph.node[-1]
    return node.domain or "ai.onnx", node.op_type


def supported_operators():
    """The domain and name of each operator that the importer has."""
    names = (name.rpartition(".") for name in _core.onnx_operators())
    return {(domain or "ai.onnx", name) for domain, _, name in names}


def counts(outcomes):
    """The cells for how many cases there are, how many pass, and how many of those run compiled."""
    return [len(outcomes), len(outcomes) - outcomes.count(Outcome.FAILED), outcomes.count(Outcome.COMPILED)]


def section(domain, names, by_operator):
    """A table of the operators that have cases, and a list of the others."""
    text = f"\n## `{domain}`\n"
    if tested := [name for name in names if (domain, name) in by_operator]:
        text += "\n| Operator | Cases | Pass | Compiled |\n|---|---|---|---|\n"
        for name in tested:
            text += f"| {' | '.join(map(str, [name, *counts(by_operator[domain, name])]))} |\n"
    if others := [name for name in names if name not in tested]:
        text += f"\n{'Supported too, with no node case' if tested else 'Supported'}: {', '.join(others)}.\n"
    return text


def page(outcomes):
    """The text of the page. `outcomes` has an `Outcome` for the name of each node case."""
    by_operator = collections.defaultdict(list)
    for case, outcome in outcomes.items():
        by_operator[operator_of(case)].append(outcome)
    total, passed, compiled = counts(list(outcomes.values()))
    text = f"""# ONNX operators

Of the {total:,} node cases of `onnx` {onnx.__version__}, {passed:,} pass. {compiled:,} of those run compiled, with
no node left to the interpreter. A case that expands a function counts towards that function.
[ONNX models](onnx.md) has the rules for files and sizes, and [ONNX Runtime](onnxruntime.md#its-own-operators) those for
`com.microsoft`.

`TENON_UPDATE=1 ./dev test tests/python/test_onnx_suite.py` writes this page.
"""
    supported = supported_operators()
    for domain in sorted({domain for domain, _ in supported}):
        text += section(domain, sorted(name for each, name in supported if each == domain), by_operator)
    if missing := sorted(by_operator.keys() - supported):
        text += "\n## Not supported\n\n| Domain | Operator | Cases | Pass when expanded |\n|---|---|---|---|\n"
        for key in missing:
            text += f"| {' | '.join(map(str, [*key, *counts(by_operator[key])[:2]]))} |\n"
    return text


def check_page(outcomes):
    """The page says what `outcomes` do. TENON_UPDATE=1 rewrites it."""
    text = page(outcomes)
    if "TENON_UPDATE" in os.environ:
        PAGE.write_text(text)
    assert PAGE.read_text() == text, "docs/operators.md is out of date; TENON_UPDATE=1 rewrites it"
