"""ONNX Runtime's attention operators give its results, through Tenon's attention kernel."""

import numpy as np
import pytest

import tenon
from graphs import generators_of, noise
from microsoft import Free, agreed, assert_close, integers, peer_outputs, single_node

BATCH, HEADS, LENGTH, PAST, FEATURES = 2, 4, 5, 3, 16
WIDTH = HEADS * FEATURES


def tokens(width=WIDTH, length=LENGTH, seed=0, batch=BATCH, name="length"):
    return Free(noise(batch, length, width, seed=seed), "batch", name)


def cache(length=PAST, heads=HEADS, seed=0, batch=BATCH):
    return Free(noise(batch, heads, length, FEATURES, seed=seed), "batch", None, "past")


def key_masks(keys):
    padded = (np.arange(keys) < np.array([[keys], [keys - 2]])).astype(np.int32)
    return {
        "none": None,
        "ends": Free(np.int32([keys, keys - 2]), "batch"),
        "ends and starts": Free(np.int32([keys, keys - 1, 0, 1]), "bounds"),
        "keys": Free(padded, "batch", "keys"),
        "matrix": Free(integers(np.int32, BATCH, LENGTH, keys, low=0, high=1) | (np.arange(keys) == 0), "batch"),
    }


def has_one_attention(compiled):
    return generators_of(compiled).count("attention") == 1


@pytest.mark.parametrize("mask", key_masks(LENGTH))
@pytest.mark.parametrize("has_past", [False, True])
def test_attention(mask, has_past):
    keys = LENGTH + PAST * has_past
    past = Free(noise(2, BATCH, HEADS, PAST, FEATURES), None, "batch", None, "past") if has_past else None
    operands = [tokens(24), noise(24, 3 * WIDTH) / 5, noise(3 * WIDTH), key_masks(keys)[mask], past]
    compiled = agreed("Attention", operands, 1 + has_past, num_heads=HEADS, unidirectional=int(has_past))
    assert has_one_attention(compiled)


def test_attention_with_a_bias_a_scale_and_narrower_values():
    operands = [tokens(24), noise(24, 160) / 5, noise(160), key_masks(LENGTH)["keys"], None]
    bias = Free(noise(1, HEADS, LENGTH, LENGTH), None, None, "length", "length")
    options = {"qkv_hidden_sizes": [64, 64, 32], "scale": 0.3, "mask_filter_value": -3.0}
    assert has_one_attention(agreed("Attention", [*operands, bias], num_heads=HEADS, **options))


@pytest.mark.parametrize("filter_value", [-10000.0, -2.0])
def test_causal_attention_with_padding_at_the_start(filter_value):
    mask = Free(np.int32([[1, 1, 1, 1, 1], [0, 0, 1, 1, 1]]), "batch", "length")
    operands = [tokens(24), noise(24, 3 * WIDTH) / 5, noise(3 * WIDTH), mask]
    agreed("Attention", operands, num_heads=HEADS, unidirectional=1, mask_filter_value=filter_value, tolerance=2e-3)


@pytest.mark.parametrize("per_column", [False, True])
def test_quantized_attention(per_column):
    columns = (3 * WIDTH,) * per_column
    x = Free(integers(np.uint8, BATCH, LENGTH, 24), "batch", "length")
    scales = [Free(np.float32(0.01)), np.full(columns, 0.004, np.float32)]
    zeros = [Free(np.uint8(120)), integers(np.int8, *columns, low=-3, high=3)]
    past = Free(noise(2, BATCH, HEADS, PAST, FEATURES), None, "batch", None, "past")
    weights = integers(np.int8, 24, 3 * WIDTH, low=-63, high=63)
    operands = [x, weights, noise(3 * WIDTH), *scales, key_masks(LENGTH + PAST)["keys"], *zeros, past]
    assert has_one_attention(agreed("QAttention", operands, 2, num_heads=HEADS, unidirectional=1))


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "matrix"])
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention_with_a_past(mask, causal):
    bias = Free(noise(BATCH, 1, LENGTH, LENGTH + PAST), "batch", None, "length", "keys")
    operands = [tokens(), tokens(seed=1), tokens(seed=2), noise(3 * WIDTH), key_masks(LENGTH + PAST)[mask], bias]
    compiled = agreed("MultiHeadAttention", [*operands, cache(), cache(seed=1)], 3, num_heads=4, unidirectional=causal)
    assert has_one_attention(compiled)


@pytest.mark.parametrize("length", [1, LENGTH])
@pytest.mark.parametrize("causal", [0, 1])
def test_cross_attention(length, causal):
    operands = [tokens(length=length), tokens(length=7, name="keys"), tokens(32, length=7, name="keys")]
    assert has_one_attention(agreed("MultiHeadAttention", operands, num_heads=HEADS, scale=0.2, unidirectional=causal))


def test_cross_attention_to_a_cache_with_the_scores_as_an_output():
    agreed("MultiHeadAttention", [tokens(), cache(7), cache(7, seed=1), noise(3 * WIDTH)], [0, 3], num_heads=HEADS)


def test_packed_operands_equal_separate_ones():
    packed = noise(BATCH, LENGTH, HEADS, 3, FEATURES)
    parts = [Free(packed[..., part, :].reshape(BATCH, LENGTH, WIDTH)) for part in range(3)]
    expected = peer_outputs(*single_node("MultiHeadAttention", parts, num_heads=HEADS))
    for operands in ([Free(packed, "batch")], [parts[0], Free(packed[..., 1:, :])]):
        model, feeds = single_node("MultiHeadAttention", operands, num_heads=HEADS)
        assert_close(tenon.compile(model).run(feeds).values(), expected)


def test_a_shared_buffer_is_a_past_with_room_after_it():
    new = [tokens(length=1, seed=seed) for seed in range(3)] + [None] * 3
    buffers = [cache(8), cache(8, seed=1)]
    used = [Free(buffer.array[:, :, :PAST]) for buffer in buffers]
    output, *presents = peer_outputs(*single_node("MultiHeadAttention", [*new, *used], 3, num_heads=HEADS))
    model, feeds = single_node("MultiHeadAttention", [*new, *buffers, Free(np.int32([PAST]))], 3, num_heads=HEADS)
    padded = [np.pad(present, [(0, 0), (0, 0), (0, 4), (0, 0)]) for present in presents]
    assert_close(tenon.compile(model).run(feeds).values(), [output, *padded])


def test_attention_with_a_shared_buffer():
    operands, buffer = (
        [tokens(24), noise(24, 3 * WIDTH) / 5, noise(3 * WIDTH), None],
        noise(2, BATCH, HEADS, 9, FEATURES),
    )
    options = {"num_heads": HEADS, "unidirectional": 1}
    output, present = peer_outputs(*single_node("Attention", [*operands, Free(buffer[..., :PAST, :])], 2, **options))
    operands += [Free(buffer, None, "batch", None, "capacity"), None, Free(np.int32([PAST]))]
    model, feeds = single_node("Attention", operands, 2, past_present_share_buffer=1, **options)
    assert_close(tenon.compile(model).run(feeds).values(), [output, np.pad(present, [(0, 0)] * 3 + [(0, 1), (0, 0)])])


def tables(pairs):
    angles = np.arange(32, dtype=np.float32)[:, None] / 7 * np.linspace(1, 0.1, pairs, dtype=np.float32)
    return [np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("x", "pairs", "options"),
    [
        (tokens(), 8, {}),
        (tokens(), 4, {"num_heads": HEADS, "rotary_embedding_dim": 8}),
        (cache(LENGTH), 8, {"scale": 2.0}),
    ],
)
def test_rotary_embedding(x, pairs, options, interleaved):
    for positions in (Free(np.int64([3])), Free(integers(np.int64, BATCH, LENGTH, low=0, high=31), "batch", "ids")):
        agreed("RotaryEmbedding", [x, positions, *tables(pairs)], interleaved=interleaved, **options)


def grouped(lengths, length, capacity, *, packed=False):
    """The first seven operands, for samples that hold `lengths` tokens afterwards."""
    batch = len(lengths)
    new = [tokens(width, length, seed, batch) for seed, width in enumerate([WIDTH, 32, 32])]
    if packed:
        new = [tokens(WIDTH + 64, length, 0, batch), None, None]
    pasts = [None if capacity is None else cache(capacity, 2, seed, batch) for seed in range(2)]
    return [*new, *pasts, Free(np.int32(lengths) - 1, "batch"), Free(np.int32(max(lengths)))]


STEPS = {
    "prompt without a cache": ([5, 5], 5, None),
    "prompt with an empty cache": ([5, 5], 5, 0),
    "prompt into a buffer": ([5, 5], 5, 12),
    "token with a growing cache": ([7, 7], 1, 6),
    "tokens of unequal samples": ([7, 4], 1, 6),
    "token into a buffer": ([7, 3], 1, 12),
    "later chunk": ([9], 4, 5),
}
GROUPS = {"num_heads": HEADS, "kv_num_heads": 2}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_elaborate", [False, True])
def test_group_query_attention(step, is_elaborate):
    operands, options = grouped(*STEPS[step], packed=is_elaborate), {}
    if is_elaborate:
        operands += tables(8)
        options = {"do_rotary": 1, "local_window_size": 3, "softcap": 1.5, "scale": 0.4}
    assert has_one_attention(agreed("GroupQueryAttention", operands, 3, **GROUPS, **options))


@pytest.mark.parametrize("step", ["prompt into a buffer", "tokens of unequal samples", "later chunk"])
def test_group_query_attention_with_positions_a_bias_and_sinks(step):
    lengths, length, _ = STEPS[step]
    positions = Free(np.arange(length) + np.full((len(lengths), 1), 4), "batch", "length")
    bias = Free(noise(1, HEADS, length, max(lengths)), None, None, "length", "keys")
    operands = [*grouped(*STEPS[step]), *tables(8), positions, bias, noise(HEADS)]
    options = {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0}
    assert has_one_attention(agreed("GroupQueryAttention", operands, 3, **GROUPS, **options))


@pytest.mark.parametrize("options", [{"smooth_softmax": 1}, {"causal": 0}, {"qk_output": 1}, {"qk_output": 2}])
def test_variants_of_group_query_attention(options):
    agreed("GroupQueryAttention", grouped(*STEPS["later chunk"]), 3 + ("qk_output" in options), **GROUPS, **options)


def test_norms_of_queries_and_keys_come_before_the_rotation():
    operands, gains = grouped(*STEPS["later chunk"]) + tables(8), [noise(FEATURES, seed=seed) for seed in range(2)]
    options = GROUPS | {"do_rotary": 1}
    normed = [*operands, *[None] * 5, *gains]
    model, feeds = single_node("GroupQueryAttention", normed, 3, qk_norm_epsilon=0.5, **options)
    for position, gain in enumerate(gains):
        heads = operands[position].array.reshape(1, 4, -1, FEATURES)
        operands[position] = Free((heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 0.5) * gain).reshape(1, 4, -1))
    expected = peer_outputs(*single_node("GroupQueryAttention", operands, 3, **options))
    assert_close(tenon.compile(model).run(feeds).values(), expected)


@pytest.mark.parametrize("counts", [None, [5, 2]])
def test_padded_chunks_agree_where_they_are_specified(counts):
    lengths = [5, 2] if counts is None else [9, 5]
    operands = grouped(lengths, 5, 12) + tables(8) + ([] if counts is None else [None] * 7 + [Free(np.int32(counts))])
    model, feeds = single_node("GroupQueryAttention", operands, 3, do_rotary=1, local_window_size=2, **GROUPS)
    results, expected = list(tenon.compile(model).run(feeds).values()), peer_outputs(model, feeds)
    assert all(np.isfinite(result).all() for result in results)
    for sample, (count, length) in enumerate(zip(counts or lengths, lengths, strict=True)):
        valid = [np.s_[sample, :count], np.s_[sample, :, :length], np.s_[sample, :, :length]]
        assert_close(*([array[part] for array, part in zip(side, valid, strict=True)] for side in (results, expected)))


def test_what_lies_beyond_a_sample_in_its_buffer_is_never_read():
    model, feeds = single_node("GroupQueryAttention", grouped(*STEPS["token into a buffer"]), 3, **GROUPS)
    compiled = tenon.compile(model)
    expected = compiled.run(feeds)
    for name in ("in3", "in4"):
        feeds[name][0, :, 6:] = feeds[name][1, :, 2:] = np.nan
    assert_close(compiled.run(feeds).values(), expected.values(), 0)


@pytest.mark.parametrize("lengths", [[-5, 6], [7, 6]])
def test_lengths_that_contradict_the_cache_are_an_error(lengths):
    model, feeds = single_node("GroupQueryAttention", grouped(*STEPS["token with a growing cache"]), 3, **GROUPS)
    with pytest.raises(tenon.Error, match=r"GroupQueryAttention.*seqlens_k"):
        tenon.compile(model).run(feeds | {"in5": np.int32(lengths)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_heads": 0}, "'num_heads' must be positive"),
        ({"kv_num_heads": 3}, "GroupQueryAttention"),
        ({"sliding_window_cache": 1}, "only 0 is supported"),
        ({"k_quant_type": "PER_TENSOR"}, "k_quant_type"),
    ],
)
def test_refusals(options, message):
    model, feeds = single_node("GroupQueryAttention", grouped(*STEPS["later chunk"]), 3, **GROUPS | options)
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(model).run(feeds)
