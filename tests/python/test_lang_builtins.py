"""Each built-in of the language, compiled, against PyTorch or NumPy, with fixed and with free sizes."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tenon

RANDOM = torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(shape, generator=RANDOM)


ARRAYS = {
    "x": normal(3, 4, 6),
    "y": normal(3, 4, 6),
    "v": normal(6),
    "w": normal(5, 6),
    "n": torch.randint(-9, 10, (3, 4, 6), generator=RANDOM),
    "ids": torch.randint(0, 4, (3, 6), generator=RANDOM),
    "at": torch.tensor(-3),
    "image": normal(3, 4, 7, 9),
    "filters": normal(6, 2, 3, 2),
    "q": normal(3, 4, 5, 8),
    "k": normal(3, 2, 5, 8),
}
BATCHED = {"x", "y", "n", "ids", "image", "q", "k"}


def rope(x, positions, interleaved=False):
    angles = positions[..., None] * 10000 ** -(torch.arange(0, x.shape[-1], 2) / x.shape[-1])
    first, second = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = torch.complex(first, second) * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).flatten(-2) if interleaved else torch.cat([turned.real, turned.imag], -1)


def update(x, rows, at):
    return torch.cat([x[:, :at], rows, x[:, at + rows.shape[1] :]], 1)


# Each family is one program: pairs of an expression and the same in Python, or one text that is both.
FAMILIES = {
    "complex": [
        "complex(x, y) * conj(complex(y, v)) / 0.5 + 1",
        "real(exp(complex(x, y))) + imag(pow(complex(x, y), 2)) + abs(complex(x, y))",
        ("imag(x) + real(y) + conj(v)", "y + v"),
        ("complex(x, 2) * complex(0, 1)", "(x + 2j) * 1j"),
        ("complex(x, y) ^ 0.5", "sqrt(complex(x, y))"),
        ("complex(x, y) @ transpose(cast(w, complex64))", "complex(x, y) @ w.T.to(complex64)"),
        ("cast(complex(x, y), complex128) + ones(6, dtype = complex128)", "complex(x, y).to(complex128) + 1"),
        ("tensor([1, 2.5], dtype = complex64)", "tensor([1, 2.5], dtype=complex64)"),
        ("pad(complex(x, y), [1, 0], value = 2)", "F.pad(complex(x, y), [1, 0], value=2)"),
        "where(x > 0, complex(x, y), 1)[:, 1:]",
        *(f"{name}(complex(x, y), 0)" for name in ["sum", "prod", "mean", "cumsum"]),
        ("variance(complex(x, y), 2)", "var(complex(x, y), 2)"),
        (
            "conv2d(complex(image, -image), complex(filters, 1), groups = 2)",
            "F.conv2d(complex(image, -image), filters + 1j, groups=2)",
        ),
    ],
    "arithmetic": [
        "-x + y * 2 - v / 3",
        "x // 0.3 + y % -0.7",
        "n // 4 + n % -3",
        "n / 4 + n * 0.5",
        "(x > y) * 2.0 + (x <= 0) * 1.0",
        ("x ^ 2 + abs(y) ^ 0.3 + 2 ^ x", "x**2 + abs(y) ** 0.3 + 2**x"),
        ("n ^ 5", "n**5"),
        ("x > 0 and not y >= x or n == 3 and n != 4", "(x > 0) & ~(y >= x) | (n == 3) & (n != 4)"),
        ("Divide(Subtract(b = x, a = y), Multiply(2, 2))", "(y - x) / 4"),
        ("x / sqrt(len(x)) + len(x)", "x / len(x) ** 0.5 + len(x)"),
        ("max(x, y) + min(x, 0.5) + maximum(x, 0)", "maximum(x, y) + x.clamp(max=0.5) + relu(x)"),
        "clamp(x, -1, 0.5) + clamp(y, max = 0) + where(x > 0, v, -1)",
        ("cast(x * 3, i8)", "(x * 3).to(int8)"),
        ("cast(cast(x, bf16) * 2 + 1, f64)", "(x.bfloat16() * 2 + 1).double()"),
        ("cast(abs(n), u8) * 100", "abs(n).to(uint8) * 100"),
    ],
    "functions": [
        *(f"{name}(x)" for name in ["exp", "tanh", "erf", "sin", "cos", "sigmoid", "relu", "floor", "ceil", "round"]),
        *(f"{name}(abs(x))" for name in ["log", "sqrt", "rsqrt"]),
        "exp(n)",
        ('expr("x * sigmoid(a) - rowmax(x)", x, y)', "x * sigmoid(y) - amax(x, -1, True)"),
        ("gelu(x) + silu(y) + leaky_relu(v, 0.2)", "F.gelu(x) + F.silu(y) + F.leaky_relu(v, 0.2)"),
        ('gelu(x, approximate = "tanh")', 'F.gelu(x, approximate="tanh")'),
    ],
    "reductions": [
        *(f"{name}(x)" for name in ["sum", "mean", "max", "argmin"]),
        *(f"{name}(x, 1)" for name in ["sum", "prod", "argmax", "cumsum"]),
        "sum(x > 0, [0, 2])",
        "all(n > -9, -1)",
        "any(n > 8)",
        ("sort(x) + sort(y, 0, descending = true)", "sort(x)[0] + sort(y, 0, True)[0]"),
        ("argsort(n, 1)", "argsort(n, dim=1, stable=True)"),
        "topk(x, 2)[0]",
        ("topk(x, 3, 1, largest = false)[1]", "topk(x, 3, 1, False)[1]"),
        ("min(x, axis = [0, -1], keep = true)", "amin(x, (0, -1), True)"),
        ("max(n, 0)", "amax(n, 0)"),
        ("variance(x, 0) + variance(y, correction = 0)", "var(x, 0) + var(y, correction=0)"),
    ],
    "products": [
        "x @ v",
        "x @ transpose(y, 1, 2)",
        "v @ transpose(x, 1, 2)",
        'einsum("bij,bkj,j->bki", x, y, v)',
        ("linear(x, w, v[:5])", "F.linear(x, w, v[:5])"),
        ("conv2d(image, filters, v, 2, [1, 0], groups = 2)", "F.conv2d(image, filters, v, 2, [1, 0], groups=2)"),
        ('Conv2D(image[0, :2], filters, padding = "same")', "F.conv2d(F.pad(image[0, :2], (0, 1, 1, 1)), filters)"),
        ("conv1d(x[:, :2], filters[.., 0], dilation = 2)", "F.conv1d(x[:, :2], filters[..., 0], dilation=2)"),
        ("MaxPool(image) + AvgPool(image)", "F.max_pool2d(image, 2) + F.avg_pool2d(image, 2)"),
        ("max_pool2d(image, 3, 2, 1, ceil_mode = true)", "F.max_pool2d(image, 3, 2, 1, ceil_mode=True)"),
        ("avg_pool2d(image, [3, 2], 1, 1)", "F.avg_pool2d(image, [3, 2], 1, 1)"),
    ],
    "shapes": [
        "reshape(x, [-1, 3, 8])",
        "permute(x, [2, 0, 1])",
        "flatten(image, 1, 2)",
        "squeeze(unsqueeze(x, 1), 1)",
        "concat([x, y[:, :2]], 1)",
        "stack([x, y], -1)",
        "split(x, 4, -1)[1]",
        "split(x, [1, 3], 1)[1]",
        "chunk(x, 4, 2)[-1]",
        "flip(x, [0, 2]) + tril(x, 1) + triu(y)",
        ("view(x, shape(x)[:-2], 24)", "x.view(3, 24)"),
        ("expand(x[:, :1], 2, -1, 5, 6)", "x[:, :1].expand(2, -1, 5, 6)"),
        ("pad(x, [1, 2, 0, -1], 7)", "F.pad(x, [1, 2, 0, -1], value=7)"),
        ("concat(range(len(x)), range(9, len(x), -2))", "cat([arange(3), arange(9, 3, -2)])"),
        ("range(0.5, 2, 0.4) * ones(2, 1) + Constant(2, 4)", "arange(0.5, 2, 0.4) * ones(2, 1) + 2"),
        "tensor([[1, len(x)], [3, 4]])",
    ],
    "positions": [
        "gather(x[:, 0], 1, ids)",
        ("embedding(ids, w)", "w[ids]"),
        ("one_hot(ids, 5)", "F.one_hot(ids, 5)"),
        ("update(x, y[:, :2], at = 1, axis = 1)", "update(x, y[:, :2], 1)"),
        ("update(x, y[:, :2], at, axis = 1)", "update(x, y[:, :2], 1)"),
        *(
            (f"image[{subscript}]", f"image.numpy()[{subscript}]")
            for subscript in [
                "-1, 1:3",
                "None, ..., ::-2, None, 0",
                "1:-1, 5:, -99:99:3",
                "::-1, -9::-1",
                "2:0:-1",
                ":, ids",
                ":, at",
                ":, ids, ids[0]",
                ":, [[0], [3]], :, [1, -1]",
                "0, :, ids",
            ]
        ),
    ],
    "layers": [
        "softmax(x, 1) + log_softmax(y, -1)",
        ("layer_norm(x, v, -v, 0.1)", "F.layer_norm(x, [6], v, -v, 0.1)"),
        ("layer_norm(x, y[0]) + rms_norm(x, v)", "F.layer_norm(x, [4, 6], y[0]) + F.rms_norm(x, [6], v)"),
        ("batch_norm(x, v[:4], exp(v[2:]), v[1:5])", "F.batch_norm(x, v[:4], exp(v[2:]), v[1:5])"),
        ("dropout(x, 0.9)", "x"),
        ("attention(q, q, -q)", "attend(q, q, -q)"),
        (
            "attention(q, k, k, causal = true, scale = 0.2)",
            "attend(q, k, k, is_causal=True, scale=0.2, enable_gqa=True)",
        ),
        ("attention(q, q, q, q[.., :5] > 0.5)", "attend(q, q, q, q[..., :5] > 0.5)"),
        ("attention(q, q, q, w[:, :5])", "attend(q, q, q, w[:, :5])"),
        ("rope(q, 2)", "rope(q, arange(2, 7))"),
        ("rope(q, ids[:, none, :5], interleaved = true)", "rope(q, ids[:, None, :5], True)"),
        ("cross_entropy(x, ids, ignore_index = 2)", "F.cross_entropy(x, ids, ignore_index=2)"),
        ('cross_entropy(x, ids[:, :4], -1, reduction = "none")', 'F.cross_entropy(x.mT, ids[:, :4], reduction="none")'),
        ("cross_entropy(x, softmax(y, 1))", "F.cross_entropy(x, softmax(y, 1))"),
        ('mse_loss(x, y) + mse_loss(x, y, "sum")', 'F.mse_loss(x, y) + F.mse_loss(x, y, reduction="sum")'),
    ],
}


def declaration(name, batch):
    array = ARRAYS[name]
    sizes = [batch if axis == 0 and name in BATCHED else size for axis, size in enumerate(array.shape)]
    return f"{name}: {'f32' if array.is_floating_point() else 'i64'}[{', '.join(map(str, sizes))}]"


@pytest.mark.parametrize("batch", [3, "Batch"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, batch, tmp_path):
    cases = [(case, case) if isinstance(case, str) else case for case in FAMILIES[family]]
    inputs = ", ".join(declaration(name, batch) for name in ARRAYS)
    outputs = ", ".join(f"out{index}" for index in range(len(cases)))
    body = "".join(f"    out{index} = {ours}\n" for index, (ours, _) in enumerate(cases))
    (tmp_path / "main.tn").write_text(f"graph main({inputs}) -> ({outputs}) {{\n{body}}}\n")
    results = tenon.compile(tmp_path / "main.tn").run({name: array.numpy() for name, array in ARRAYS.items()})

    helpers = {"F": F, "rope": rope, "update": update, "attend": F.scaled_dot_product_attention}
    for (ours, theirs), result in zip(cases, results.values(), strict=True):
        expected = np.asarray(eval(theirs, {**vars(torch), **helpers, **ARRAYS}))
        np.testing.assert_allclose(result, expected, rtol=2e-5, atol=2e-5, err_msg=ours, strict=True)


@pytest.mark.parametrize(
    ("expression", "index", "message"),
    [
        ("x[i]", 4, "out of range"),
        ("embedding(i, x)", -1, "cannot be negative"),
        ("one_hot(i, 3)", 3, "out of range"),
        ("update(x, x[:2], at = i)", 3, "do not fit"),
        ("update(x, x[:2], at = i)", -1, "do not fit"),
        ("cross_entropy(x[0], i)", -1, "cannot be negative"),
        ("1 // i", 0, "by zero"),
    ],
)
def test_a_bad_value_names_its_line(expression, index, message, tmp_path):
    (tmp_path / "main.tn").write_text(f"graph main(x: f32[4, 2], i: i64[]) -> (y) {{\n    y = {expression}\n}}\n")
    model = tenon.compile(tmp_path / "main.tn")
    with pytest.raises(tenon.Error, match=f"main.tn:2:.*{message}") as caught:
        model.run({"x": np.ones((4, 2), np.float32), "i": np.array(index)})
    assert f"\n    y = {expression}\n" in str(caught.value)
