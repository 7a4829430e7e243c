"""Formulas, through `tenon.expr` and `tenon expr`, against NumPy's float32 one operation at a time."""

import math
import operator
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon

F32 = np.float32
EDGES = F32([0.0, -0.0, 1, -1, 3, 0.1, np.inf, -np.inf, np.nan, 1e-45, -1e-39, 3e38, -3e38])
ENGINES = [{"backend": "reference"}, {"threads": 1}, {"threads": 3, "target": "x86-64-v3"}]
engines = pytest.mark.parametrize("options", ENGINES, ids=["reference", "native", "avx2"])


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def assert_same_bits(got, wanted, message=""):
    assert (got.dtype, got.shape) == (F32, np.shape(wanted))
    bits = [np.where(np.isnan(array), F32("nan"), F32(array)).view(np.uint32) for array in (got, wanted)]
    np.testing.assert_array_equal(*bits, err_msg=message)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, F32)


def rowsum(e):
    return np.broadcast_to(np.cumsum(e, -1, F32)[..., -1:] + F32(0), e.shape)


def rowmax(e):
    return np.broadcast_to(np.take_along_axis(e, e.argmax(-1, keepdims=True), -1), e.shape)


RULES = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} / {})": operator.truediv,
    "(-{})": operator.neg,
    "({}^2)": lambda e: e * e,
    "sqrt({})": np.sqrt,
    "abs({})": np.abs,
    "relu({})": lambda e: np.where(e <= 0, F32(0), e),
    "max({}, {})": lambda a, b: np.where(a >= b, a, b),
    "min({}, {})": lambda a, b: np.where(a <= b, a, b),
    "where({}, {}, {})": lambda c, a, b: np.where(c > 0, a, b),
    "rowsum({})": rowsum,
    "rowmean({})": lambda e: rowsum(e) / F32(e.shape[-1]),
    "rowmax({})": rowmax,
}


def random_formula(chooser, inputs):
    """A formula, some of whose parts recur, and its value."""
    parts = list(zip("xab", inputs, strict=True))
    numbers = chooser.sample(["0", "1", "2", "3", ".5", "0.1", "1e-40", "3e38"], 2)
    parts += [(number, np.full_like(inputs[0], F32(number))) for number in numbers]
    for _ in range(chooser.randint(3, 12)):
        form, rule = chooser.choice(list(RULES.items()))
        operands = [chooser.choice(parts[-2:] if chooser.random() < 0.5 else parts) for _ in range(form.count("{}"))]
        texts, values = zip(*operands, strict=True)
        parts.append((form.format(*texts), rule(*values)))
    return parts[-1]


@engines
def test_random_formulas_keep_every_bit(options):
    for seed in range(40):
        chooser = random.Random(seed)
        generator = np.random.default_rng(seed)
        shape = (3, chooser.choice([1, 5, 16, 37]), chooser.choice([1, 3, 16, 45, 300]))
        inputs = generator.choice(EDGES, shape) if seed % 3 == 0 else generator.standard_normal(shape, F32)
        text, wanted = random_formula(chooser, inputs)
        assert_same_bits(tenon.expr(text, *inputs, **options), wanted, text)


@engines
def test_every_rule_on_edge_values(options):
    inputs = [axis.reshape(-1, 1) for axis in np.meshgrid(EDGES, EDGES, EDGES)]
    for form, rule in RULES.items():
        operands = inputs[: form.count("{}")]
        assert_same_bits(tenon.expr(form.format(*"xab"), *operands, **options), rule(*operands), form)


@engines
def test_constants_do_not_change_signs_or_nans(options):
    for form, rule in RULES.items():
        for number in ("0", "-0", "1") if form.count("{}") == 2 else ():
            constant = np.full_like(EDGES, F32(number))
            assert_same_bits(tenon.expr(form.format("x", number), EDGES, **options), rule(EDGES, constant), form)
            assert_same_bits(tenon.expr(form.format(number, "x"), EDGES, **options), rule(constant, EDGES), form)


@engines
@pytest.mark.parametrize("shape", [(1,), (5000,), (17, 1), (1000, 3), (33, 1025), (2, 3, 4100), (70, 512)])
def test_rows_combine_in_ascending_order(options, shape):
    x = normal(*shape) * np.exp(normal(*shape)[..., ::-1] * 4)
    assert_same_bits(tenon.expr("rowsum(x)", x, **options), rowsum(x))
    zeros = np.copysign(F32(0), x)
    assert_same_bits(tenon.expr("rowmax(x)", zeros, **options), rowmax(zeros))
    kept = tenon.expr("tanh(x)", zeros, **options)
    assert_same_bits(tenon.expr("tanh(x) * rowmax(tanh(x))", zeros, **options), kept * rowmax(kept))
    powers = tenon.expr("exp(x - rowmax(x))", x, **options)
    softmax = tenon.expr("exp(x - rowmax(x)) / rowsum(exp(x - rowmax(x)))", x, **options)
    assert_same_bits(softmax, powers / rowsum(powers))


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("exp(x)", np.exp),
        ("log(x)", np.log),
        ("tanh(x)", np.tanh),
        ("erf(x)", np.vectorize(math.erf)),
        ("sigmoid(x)", lambda x: 1 / (1 + np.exp(-x))),
        ("2^-x", lambda x: 2**-x),
        ("x^.5", lambda x: np.where(np.isinf(x), np.inf, np.sqrt(x))),
    ],
)
def test_functions(text, function):
    x = np.concatenate([normal(200) * 3, F32([0, np.inf, -np.inf, np.nan])])
    got = tenon.expr(text, x)
    np.testing.assert_allclose(got, function(x.astype(np.float64)), rtol=1e-6)
    assert_same_bits(got, tenon.expr(text, x, backend="reference"))


def test_sigmoid_is_its_definition():
    x = normal(1000) * 50
    assert_same_bits(tenon.expr("sigmoid(x)", x), 1 / (1 + tenon.expr("exp(-x)", x)))


@pytest.mark.parametrize("power", [-16, -3, -2, -1, 0, 1, 2, 3, 7, 16])
def test_whole_powers_round_once(power):
    x = np.concatenate([normal(500), EDGES])
    assert_same_bits(tenon.expr(f"x^{power}", x), F32(x.astype(np.float64) ** power))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2", -9),
        ("2^3^2", 512),
        ("2^-1^2", 0.5),
        ("x - 1 - 1", 1),
        ("12 / x / 2", 2),
        ("1 + x * 2", 7),
        ("x * --2", 6),
        (" \t(1+x)\r\n*2\n", 8),
        ("max (x , 4)", 4),
        (".5 + 2. + 1.5E+3 + 1e1", 1512.5),
        ("pi", np.pi),
        ("1e-60", 0),
        ("1e-45", 1e-45),
        ("3.4028235e38", np.finfo(F32).max),
        ("16777216 + 1 + 1", 16777216),
        ("1.00000005960464477539062500000001", 1 + 2**-23),  # By way of f64 it would be 1.
        ("(" * 200 + "x" + ")" * 200, 3),
    ],
)
def test_grammar(text, value):
    assert_same_bits(tenon.expr(text, F32([3, 3])), F32([value, value]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + * 2", 'expr: expected an operand at column 5 in "x + * 2"'),
        ("", "expected an operand at column 1 "),
        ("x + ", "expected an operand at column 5 "),
        ("+x", "expected an operand at column 1 "),
        ("x * .", "expected an operand at column 5 "),
        ("x * \N{GREEK SMALL LETTER PI}", "expected an operand at column 5 "),
        ("2x", "expected an operator at column 2 "),
        ("x\0", 'expected an operator at column 2 in "x "'),
        ("1.2.3", "expected an operator at column 4 "),
        ("1e+", "expected the digits of an exponent at column 4 "),
        ("x * 1e39", "too large to be a finite f32 at column 5 "),
        ("(x", "expected ')' at column 3 "),
        ("x )", "unmatched ')' at column 3 "),
        ("exp x", "expected '(' after exp at column 5 "),
        ("max(x 1)", "expected ',' at column 7 "),
        ("1 + max(x)", "max takes 2 arguments but gets 1 at column 5 "),
        ("x + a", "no input 'a' at column 5 "),
        ("x + inf", "unknown name 'inf' at column 5 "),
        ("EXP(x)", "unknown function 'EXP' at column 1 "),
        ("(" * 201 + "x" + ")" * 201, "nesting deeper than 200 at column 201 "),
        ("-" * 100_000 + "x", "nesting deeper than 200 at column 201 "),
        ("x^" * 100_000 + "x", "nesting deeper than 200 at column 402 "),
        ("x" + " " * 1_000_000, "the limit is 1000000"),
    ],
    ids=lambda text: text[:12].replace("\0", ""),
)
def test_errors_name_their_column(text, message):
    with pytest.raises(tenon.Error) as raised:
        tenon.expr(text, [1.0])
    assert message in str(raised.value)
    assert len(str(raised.value)) < 1000


def test_a_long_flat_formula():
    x = normal(5)
    assert_same_bits(tenon.expr("+".join("x" * 20_000), x), np.cumsum(np.tile(x, (20_000, 1)), 0)[-1])


def test_inputs():
    assert tenon.expr("x + a * 10 + v * 100", *range(1, 24)) == 2321
    assert_same_bits(tenon.expr("rowsum(x * a)", [[1, 2], [3, 4]], np.eye(2)[::-1]), F32([[2, 2], [3, 3]]))
    x = normal(2, 3)
    assert not np.shares_memory(tenon.expr("x", x), x)
    for shape in [(), (0,), (0, 3), (3, 0)]:
        assert_same_bits(tenon.expr("x + rowmean(x) + rowmax(x)", np.ones(shape)), np.full(shape, 3, F32))
    for inputs, message in [((), "at least the input x"), ([x] * 24, "at most 23"), ((x, x.T), r"a is f32\[3, 2\]")]:
        with pytest.raises(tenon.Error, match=message):
            tenon.expr("x", *inputs)
    with pytest.raises(TypeError):
        tenon.expr(x, x)


def test_a_formula_is_compiled_once_for_every_shape_and_thread(monkeypatch):
    tenon.expr("rowsum(x) + 41", [1.0])
    monkeypatch.delattr(tenon._core, "Formula")
    arrays = [normal(rows, 3, 100 + rows) for rows in range(1, 40)]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(arrays, pool.map(lambda x: tenon.expr("rowsum(x) + 41", x), arrays), strict=True):
            assert_same_bits(got, rowsum(x) + 41)


@pytest.mark.parametrize(
    "line",
    [
        "-x^2+b -i x=x.npy -i b=b.npy -o y.npy",
        "-i b=b.npy --no-fallback -x^2+b -i x=x.npy -o y.npy",
        "-i both.npz -o y.npy -- -x^2+b",
        "b-x*x -i both.npz -o y.npy --backend reference",
    ],
)
def test_the_command(cli, line):
    x, b = normal(2, 3, 5), np.arange(30).reshape(2, 3, 5)
    np.save("x.npy", x)
    np.save("b.npy", b)
    np.savez("both.npz", x=x, b=b)
    cli("expr", *line.split())
    assert_same_bits(np.load("y.npy"), F32(b) - x * x)


def test_the_command_summarises_and_refuses(cli):
    np.save("x.npy", F32([1, 2]))
    np.save("a.npy", F32([1, 2, 3]))
    assert cli("expr", "x * 2", "-i", "x.npy").stdout == "result: f32[2]\n  2 4\n"
    assert 'expected an operand at column 5 in "x + * 2"' in cli.refusal("expr", "x + * 2", "-i", "x=x.npy")
    assert "missing input 'a'" in cli.refusal("expr", "x + a", "-i", "x=x.npy")
    assert "one shape" in cli.refusal("expr", "x + a", "-i", "x=x.npy", "-i", "a=a.npy", "-o", "y.npy")
    assert "-i x=FILE.npy" in cli.refusal("expr", "x", status=2)
    assert not Path("y.npy").exists()
