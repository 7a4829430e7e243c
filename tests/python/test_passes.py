"""Each rewrite and pattern fires and keeps values, and leaves alone what only looks like it."""

import re
from collections import Counter

import pytest

import tenon
from graphs import assert_agrees, feeds_for, model_of, noise

CONSTANTS = {
    "zero": 0.0,
    "minus_zero": -0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "root": 2**0.5,
    "tiny": 1e-5,
    "yes": True,
    "row": noise(6),
    "first": [0],
    "second": [1],
    "last": [-1],
    "end": [99],
    "flat": [-1],
    "pairs": [-1, 2],
    "wide": [3, 6, 6],
    "wider": [2, 3, 6, 6],
    "margins": [1, 0, 0, 2],
}


def operations_after(stage, nodes, capsys):
    """What `y` is computed with after the first run of a pass. The model must also keep its values."""
    model = model_of(f"(float[6,6] x, float[6,6] z) => (float[] y) {{ {nodes} }}", **CONSTANTS)
    compiled = tenon.compile(model, dump_after=stage)
    assert_agrees(model, compiled, feeds_for(compiled))
    graph = capsys.readouterr().err.split('output "y" = ')
    lines = dict(re.findall(r"^  (%\d+): .*? = (.*)", graph[0], re.MULTILINE))
    needed = {graph[1].split()[0]}
    for name in reversed(lines):
        if name in needed:
            needed |= set(re.findall(r"%\d+", lines[name]))
    found = Counter(re.match(r"\w+", lines[name])[0] for name in needed)
    return sorted(name for name in found.elements() if name not in {"input", "fill", "constant"})


@pytest.mark.parametrize(
    ("stage", "nodes", "left"),
    [
        ("fold", "a = Exp(row)  b = Neg(a)  y = Add(x, b)", "add broadcast"),
        ("cse", "a = Exp(x)  b = Exp(x)  y = Add(a, b)", "add exp"),
        ("cse", "a = Sub(x, z)  b = Sub(z, x)  y = Mul(a, b)", "multiply subtract subtract"),
        ("canonicalize", "a = Mul(one, x)  b = Div(a, one)  c = Sub(b, zero)  y = Add(c, minus_zero)", ""),
        ("canonicalize", "y = Add(x, zero)", "add"),
        ("canonicalize", "y = Sub(x, minus_zero)", "subtract"),
        ("canonicalize", "y = Sub(zero, x)", "subtract"),
        ("canonicalize", "y = Div(one, x)", "divide"),
        ("canonicalize", "y = Div(x, two)", "multiply"),
        ("canonicalize", "y = Div(x, three)", "divide"),
        ("canonicalize", "y = Pow(x, three)", "multiply multiply"),
        ("canonicalize", "y = Pow(two, x)", "pow"),
        ("canonicalize", "y = Where(yes, x, z)", ""),
        ("canonicalize", "a = Less(x, z)  b = Not(a)  c = Not(b)  d = And(c, yes)  y = Cast<to=1>(d)", "cast less"),
        ("canonicalize", "a = Less(x, z)  b = Cast<to=7>(a)  y = Cast<to=1>(b)", "cast less"),
        ("canonicalize", "a = Cast<to=7>(x)  y = Cast<to=1>(a)", "cast cast"),
        ("canonicalize", "a = Reshape(x, flat)  y = Reshape(a, pairs)", "reshape"),
        ("canonicalize", "a = Transpose(x)  b = Exp(a)  y = Transpose(b)", "exp"),
        ("canonicalize", "a = Transpose(x)  b = Add(a, z)  y = Transpose(b)", "add transpose transpose"),
        ("canonicalize", "a = Unsqueeze(x, first)  y = Transpose<perm=[1,0,2]>(a)", "reshape"),
        ("canonicalize", "a = Expand(x, wide)  y = Expand(a, wider)", "broadcast reshape"),
        ("canonicalize", "a = Slice(x, second, end)  y = Slice(a, second, last)", "slice"),
        ("canonicalize", "a = Expand(x, wide)  y = Slice(a, second, end)", "broadcast reshape"),
        ("canonicalize", "a = Pad(x, margins)  y = Pad(a, margins)", "pad"),
        ("canonicalize", "a = Pad(x, margins)  y = Pad(a, margins, one)", "pad pad"),
        ("canonicalize", "a = Slice(z, first, first)  y = Concat<axis=0>(a, x)", ""),
        ("layout", "a = Transpose(x)  b = Pad(a, margins)  y = Transpose(b)", "pad"),
    ],
)
def test_rewrites(capsys, stage, nodes, left):
    assert operations_after(stage, nodes, capsys) == left.split()


SOFTMAX = "top = ReduceMax(x, last)  d = Sub(x, top)  e = Exp(d)  total = ReduceSum(e, last)  y = Div(e, total)"
RMS_NORM = "s = Pow(x, two)  m = ReduceMean(s, last)  g = Add(m, tiny)  r = Sqrt(g)  i = Reciprocal(r)  y = Mul(x, i)"
LAYER_NORM = """mean = ReduceMean(x, last)  d = Sub(x, mean)  s = Mul(d, d)  m = ReduceMean(s, last)  g = Add(m, tiny)
    r = Sqrt(g)  y = Div(d, r)"""
GELU = "a = Div(x, root)  e = Erf(a)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)"
# Each is known by an operation that only the raised form has. GELU is no composite, but one formula.
PATTERNS = {"softmax": SOFTMAX, "rms_norm": RMS_NORM, "layer_norm": LAYER_NORM, "fma": GELU}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_is_raised(capsys, name):
    assert name in operations_after("raise", PATTERNS[name], capsys)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("softmax", "ReduceSum(e, last)", "ReduceSum(e, first)"),
        ("softmax", "ReduceSum(e, last)", "ReduceSum<keepdims=0>(e, last)"),
        ("softmax", "ReduceSum(e", "ReduceSum(z"),
        ("softmax", "ReduceMax(x", "ReduceMax(z"),
        ("rms_norm", "ReduceMean", "ReduceSum"),
        ("rms_norm", "last", "first"),
        ("rms_norm", "Mul(x, i)", "Mul(z, i)"),
        ("rms_norm", "Reciprocal(r)", "Div(two, r)"),
        ("layer_norm", "ReduceMean(x, last)", "ReduceMean(x, first)"),
        ("layer_norm", "ReduceMean(x", "ReduceMean(z"),
        ("layer_norm", "Mul(d, d)", "Mul(x, x)"),
        ("fma", "root", "two"),
        ("fma", "half", "three"),
        ("fma", "one", "two"),
        ("fma", "Mul(x, g)", "Mul(z, g)"),
    ],
)
def test_a_look_alike_is_not(capsys, name, old, new):
    assert old in PATTERNS[name]
    assert name not in operations_after("raise", PATTERNS[name].replace(old, new), capsys)
