"""ATen's operators against eager PyTorch, with their gradients. The interpreter runs them, as what is tested is how
they are written in Tenon's operations; test_torch.py runs generated code."""

import math

import pytest
import torch
import torch.nn.functional as F

from torch_support import assert_same, compiled, gradients, normal


def pointwise(x, y):
    positive, small = x.abs() + 0.5, x.tanh() * 0.9
    return {
        "arithmetic": (x + y, torch.sub(x, y, alpha=2), x * 3, 2 / positive, -x, x.double() + y, x % 0.7, x.fmod(0.7)),
        "rounding": (x.floor(), x.round(), torch.div(x, y, rounding_mode="floor"), x.div(y, rounding_mode="trunc")),
        "decimals": (x.round(decimals=1), torch.fmax(x.detach(), y.detach().sqrt())),
        "powers": (x**2, positive**0.5, positive**-2, positive**y, 2**x, positive.rsqrt(), x.exp2(), x.expm1()),
        "logarithms": (positive.log(), positive.log2(), positive.log10(), positive.log1p()),
        "angles": (x.sin(), small.tan(), small.asin(), small.atanh(), x.cosh(), torch.atan2(x, y), x.copysign(y)),
        "activations": (x.relu(), F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.selu(x), F.leaky_relu(x, 0.2)),
        "choices": (x.clamp(-0.5, 0.5), x.clamp(max=y), torch.where(x > y, x, 0), x.maximum(y), F.relu6(x), x.sign()),
    }


def integers(x, y):
    a, b = (x * 10).long(), (y * 3).int().abs() + 1
    return {
        "arithmetic": (a // b, a % -b, a.fmod(b), a / b, a**2, a * 0.5, a.to(torch.uint8) + 200, a.abs().sqrt()),
        "bits": (a & b, a | 5, a ^ b, ~a, a << b, a >> 1),
        "bools": ((a > 0) + (b > 1), (a > 0) * (b > 1), a.logical_xor(x), a.logical_not(), (a > 0).sum(), a.any(1)),
        "comparisons": (a >= 0.5, a == b, x.half() != 0.1, (x / 0).isinf(), (x * math.nan).isnan(), a < 2**40 + 1),
        "made": (torch.arange(2, 11, 3), torch.arange(0, 1, 0.3), torch.full((2,), 2**60 + 1), torch.eye(3), x.tril()),
    }


def views(x, y):
    z = x.clone()
    z[1:, ::2] = y[:3]
    z[:, -1] *= 2
    return {
        "written": z,
        "sliced": (x[1:-1, ::4] * 2, x[-2] * 2, x[9:] * 2, x.flip(0, 1), x.diagonal(-1) * 2, x.unfold(1, 3, 2) * 2),
        "joined": (torch.cat([x, y[None].double(), x.new_zeros(0)]), torch.stack(x.split(2), 1), x.repeat(2, 1, 2)),
        "padded": (F.pad(x, (2, -1, 1, 0), value=3), F.pad(x[None], (2, 1), mode="reflect"), x.roll(2, 1)),
        "edged": F.pad(x[None], (2, -1, 0, 3), mode="replicate"),
        "bits": x.detach().view(torch.int32) + 1,
    }


def indexing(x, y):
    rows, cube = torch.tensor([3, 0, 3]), x.view(2, 3, 4)
    places = torch.tensor([[0, 5, 5], [2, 1, 0]])
    return {
        "read": (x[rows], x[:, -rows], cube[rows % 2, :, rows], cube[:, rows[:, None] % 3, rows], x.gather(1, places)),
        "embedded": (F.embedding(places % 4, x, padding_idx=1), x.index_select(1, rows)),
        "put": (
            x.index_put((rows,), y, accumulate=True),
            x.index_put((x > 0,), y[0].detach()),
            x.masked_fill(x < 0, 2),
        ),
        "scattered": (x.scatter_add(1, places, x[:2, :3]), x.scatter(1, places, 2.0), x.index_add(0, rows, x[:3])),
        "combined": [
            x.detach().scatter_reduce(1, places, -x.detach(), how, include_self=False)
            for how in ("amax", "mean", "prod")
        ],
        "by a mask": x.detach().masked_scatter(x > 0, -x.detach()),
        "losses": F.cross_entropy(x, torch.tensor([5, -100, 0, 2]), weight=y.detach().abs(), label_smoothing=0.1),
    }


def reductions(x, y):
    return {
        "sums": (x.sum(), x.sum(0, keepdim=True), x.mean((0, 1)), x.detach().prod(1), x.cumsum(1), x.logsumexp(0)),
        "extremes": (x.amax(1), x.min(), *x.max(0), x.argmin(), x.argmax(1, keepdim=True), y[0].amax(0)),
        "spreads": (x.var(), x.std(1, correction=0), *torch.var_mean(x, 0, keepdim=True), x.norm(dim=1)),
        "softmax": (x.softmax(0), x.log_softmax(-1)),
        "orders": (*x.sort(0, descending=True), *x.topk(2), x.argsort(stable=True)),
        "products": (x @ y, x @ x.T, y @ y, torch.addmm(y, x.T, x, beta=2, alpha=3), torch.einsum("ab,cb->bac", x, x)),
    }


def distances(x, y):
    x, orders = x.detach(), (0, 1, 2, 2.5, math.inf)
    return {
        "between two sets": [torch.cdist(x.view(2, 2, 6), x[:3].sin(), order) for order in orders],
        "within one": [F.pdist(x.T.contiguous(), order) for order in orders],
        "shuffled": torch.randperm(9).sort()[0] * y[0],
    }


def images(x, y):
    image = torch.cat([x, x.sin(), x.cos(), x * x + x, x.exp()]).view(1, 4, 5, 6)
    filters, gain = x.view(4, 2, 3, 1), y[:4]
    return {
        "convolved": (
            F.conv2d(image, filters, gain, stride=(1, 2), padding=(2, 0), dilation=2, groups=2),
            F.conv_transpose2d(image, filters, None, stride=2, padding=1, output_padding=1),
            F.conv1d(image[0], image[0]),
        ),
        "pooled": (
            *F.max_pool2d(image, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.max_pool1d(image[0], 2),
            F.avg_pool2d(image[0], 3, 2, 1, count_include_pad=False),
            F.adaptive_avg_pool2d(image, (3, 2)),
        ),
        "resized": (F.interpolate(image, scale_factor=2), F.interpolate(image, (7, 4), mode="bilinear")),
        "normed": (
            F.group_norm(image, 2, gain, gain),
            F.instance_norm(image),
            F.layer_norm(image, (5, 6)),
            F.rms_norm(image, (6,), y),
            F.batch_norm(image, gain.detach(), gain.detach().abs(), gain),
        ),
    }


def attention(x, y):
    q = x.view(1, 4, 3, 2)
    k = q[:, :2].sin()
    sees = torch.tensor([[True, False, True], [False, False, False], [True, True, True]])
    return {
        "of itself": F.scaled_dot_product_attention(q, q, q),
        "causal": F.scaled_dot_product_attention(q[:, :, 1:], k, k.cos(), is_causal=True, scale=0.3, enable_gqa=True),
        "masked": F.scaled_dot_product_attention(q, q.cos(), q, sees),
        "with a learnt bias": F.scaled_dot_product_attention(q, q, q, y[:3]),
    }


@pytest.mark.parametrize("family", [pointwise, integers, views, indexing, reductions, distances, images, attention])
def test_operators_and_their_gradients_agree_with_eager(family):
    inputs = [normal(4, 6).requires_grad_(family is not integers), normal(6).requires_grad_(family is not integers)]
    actual, expected = compiled(family, backend="reference")(*inputs), family(*inputs)
    assert_same(actual, expected)
    if family is not integers:
        assert_same(gradients(actual, inputs), gradients(expected, inputs), 3e-4)


@pytest.mark.filterwarnings("ignore::tenon.torch.FallbackWarning")  # PyTorch runs the backward pass.
@pytest.mark.parametrize("is_trained", [False, True])
def test_bags_of_embeddings_agree_with_eager(is_trained):
    def bags(table, weights):
        ids, offsets = torch.tensor([3, 1, 1, 0, 2, 1]), torch.tensor([0, 2, 2, 5, 6])
        return [
            F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=weights),
            F.embedding_bag(ids.view(2, 3).int(), table),
            *(
                F.embedding_bag(ids, table, offsets, mode=mode, padding_idx=1, include_last_offset=True)
                for mode in ("sum", "mean", "max")
            ),
        ]

    inputs = [normal(4, 6).requires_grad_(is_trained), normal(6).requires_grad_(is_trained)]
    actual, expected = compiled(bags, backend="reference", no_fallback=not is_trained)(*inputs), bags(*inputs)
    assert_same(actual, expected)
    if is_trained:
        assert_same(gradients(actual, inputs), gradients(expected, inputs))


@torch.no_grad()
def test_the_fused_layers_of_torch_nn_are_compiled():
    torch.manual_seed(0)
    sizes = {"d_model": 8, "nhead": 2, "dim_feedforward": 12, "batch_first": True}
    plain = torch.nn.TransformerEncoderLayer(**sizes).eval()
    modern = torch.nn.TransformerEncoderLayer(**sizes, activation="gelu", norm_first=True).eval()
    for parameter in (*plain.parameters(), *modern.parameters()):
        parameter.normal_(0, 0.5)
    padding, future = torch.tensor([[False, False, True]] + [[False] * 3] * 2), torch.ones(3, 3).triu(1).bool()

    def layers(x):
        return (
            plain(x),
            plain(x, future),
            modern(x, src_key_padding_mask=padding),
            modern(x, future, padding),
            plain.self_attn(x, x, x, padding),
            plain.self_attn(x, x, x, attn_mask=future, average_attn_weights=False),
            plain.self_attn(x, x, x, need_weights=False)[0],
        )

    assert_same(compiled(layers, backend="reference")(normal(3, 3, 8)), layers(normal(3, 3, 8)))


def test_a_step_of_an_optimiser_is_compiled():
    def step(x, y):
        return x.clone().addcmul_(y, y, value=0.3).addcdiv_(y, x.exp(), value=-2).lerp_(y, 0.1)

    assert_same(compiled(step, backend="reference")(normal(4, 6), normal(6)), step(normal(4, 6), normal(6)))


def test_a_nan_in_a_query_is_not_taken_for_a_masked_row():
    q = normal(1, 1, 3, 4)
    spoilt = q.clone()
    spoilt[0, 0, 0, 0] = math.nan
    sees = torch.tensor([[True, True, False], [False, False, False], [True, True, True]])
    result = compiled(lambda q, k, mask: F.scaled_dot_product_attention(q, k, k, mask))(spoilt, q, sees)[0, 0]
    assert result[0].isnan().all()
    assert result[1].tolist() == [0, 0, 0, 0]
