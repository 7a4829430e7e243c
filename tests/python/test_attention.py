"""Attention over a cache: its values, its kernels, and that a query's bits are the same in a prompt and alone."""

import platform

import numpy as np
import onnx
import pytest

import tenon
from graphs import generators_of, noise, steps_of

CONTEXT = 300
OTHER_TARGETS = ["x86-64-v3", "x86-64-v4-split"] if platform.machine() == "x86_64" else []


class Floats:
    """A way to store keys or values: its inputs, the expression that reads them, and the same in NumPy."""

    def __init__(self, dtype="f32"):
        self.dtype = dtype

    def ports(self, name, groups, width):
        return f"{name}: {self.dtype}[{groups}, {CONTEXT}, {width}]"

    def read(self, name):
        return f"cast({name}[:, :total], f32)"

    def store(self, name, x):
        stored = x.astype(np.float16 if self.dtype == "f16" else np.float32)
        return {name: stored}, stored


class Transposed(Floats):
    def ports(self, name, groups, width):
        return f"{name}: f32[{groups}, {width}, {CONTEXT}]"

    def read(self, name):
        return f"transpose({name}[:, :, :total], 1, 2)"

    def store(self, name, x):
        return {name: x.transpose(0, 2, 1).copy()}, x


class Bytes:
    """Codes with a scale for each block of 32."""

    def ports(self, name, groups, width):
        blocks = f"{groups}, {CONTEXT}, {width // 32}"
        return f"{name}: i8[{blocks}, 32], {name}_scales: f16[{blocks}, 1]"

    def read(self, name):
        return f"flatten(cast({name}[:, :total], f32) * cast({name}_scales[:, :total], f32), 2)"

    def store(self, name, x):
        blocks = x.reshape(*x.shape[:2], -1, 32)
        scales = (abs(blocks).max(-1, keepdims=True) / 126).astype(np.float16)
        codes = np.round(blocks / scales).astype(np.int8)
        return {name: codes, f"{name}_scales": scales}, (codes * scales.astype(np.float32)).reshape(x.shape)


class Nibbles:
    """The halves of a row in the halves of bytes, with a scale for each row."""

    def ports(self, name, groups, width):
        return f"{name}: u8[{groups}, {CONTEXT}, {width // 2}], {name}_scales: f32[{groups}, {CONTEXT}, 1]"

    def read(self, name):
        codes = f"concat([{name}[:, :total] % 16, {name}[:, :total] // 16], axis = -1)"
        return f"((cast({codes}, f32) - 8) * {name}_scales[:, :total])"

    def store(self, name, x):
        scales = abs(x).max(-1, keepdims=True) / 7
        codes = (np.round(x / scales) + 8).astype(np.uint8)
        low, high = np.split(codes, 2, axis=-1)
        return {name: low + 16 * high, f"{name}_scales": scales}, (codes - np.float32(8)) * scales


CACHES = {"f32": Floats(), "f16": Floats("f16"), "transposed": Transposed(), "int8": Bytes(), "int4": Nibbles()}

# Each mask in the language and in NumPy.
MASKS = {
    "causal": ("key <= query", lambda key, query: key <= query),
    "window": ("key <= query and query - key < 70", lambda key, query: (key <= query) & (query - key < 70)),
    "negated": ("not (key > query or key + 9 <= query)", lambda key, query: (key <= query) & (key + 9 > query)),
    "added": ("where(query < key, -inf, 0.0)", lambda key, query: key <= query),
    "from data": ("key <= range(New)[:, none] + start", lambda key, query: key <= query),
    "with sinks": (
        "key <= query and (key < 2 or key > query - 40)",
        lambda key, query: (key <= query) & ((key < 2) | (key > query - 40)),
    ),
    "blind at first": ("key < query - 35", lambda key, query: key < query - 35),
}


class Decoder:
    """Attention of some new queries to a full cache, as far as their own positions."""

    def __init__(self, folder, cache="f32", mask="causal", heads=6, groups=2, features=64, outputs=64, query="q"):
        form = CACHES[cache]
        self.path = folder / "main.tn"
        self.path.write_text(f"""
graph main(q: f32[{heads}, New, {features}], {form.ports("k", groups, features)}, {form.ports("v", groups, outputs)},
           past: f32[Past], start: i64[]) -> (y: f32[New, {heads * outputs}]) {{
    total = Past + New
    key, query = range(total), (range(New) + Past)[:, none]
    mixed = attention({query}[none], {form.read("k")}[none], {form.read("v")}[none], {MASKS[mask][0]})
    y = flatten(transpose(mixed[0], 0, 1), 1)
}}""")
        self.q = noise(heads, CONTEXT, features)
        keys, self.k = form.store("k", noise(groups, CONTEXT, features, seed=1))
        values, self.v = form.store("v", noise(groups, CONTEXT, outputs, seed=2))
        self.stored = keys | values
        self.visible = MASKS[mask][1](np.arange(CONTEXT), np.arange(CONTEXT)[:, None])

    def compile(self, **options):
        return tenon.compile(self.path, no_fallback=True, **options)

    def run(self, model, start, end):
        feeds = {"q": self.q[:, start:end].copy(), "past": np.zeros(start, np.float32), "start": np.array(start)}
        return model.run(self.stored | feeds)["y"]

    def expected(self):
        k, v = (np.repeat(x.astype(np.float64), len(self.q) // len(x), axis=0) for x in (self.k, self.v))
        weights = np.where(self.visible, np.exp(self.q @ k.transpose(0, 2, 1) / np.sqrt(k.shape[-1])), 0)
        mixed = weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
        return mixed.transpose(1, 0, 2).reshape(CONTEXT, -1)

    def check(self, **options):
        """Gives the bits of a whole prompt, which every way of cutting it up must give too."""
        model = self.compile(**options)
        whole = self.run(model, 0, CONTEXT)
        np.testing.assert_allclose(whole, self.expected(), atol=2e-5)
        for step in 1, 2, 6, 7, 131:
            parts = [self.run(model, start, min(start + step, CONTEXT)) for start in range(0, CONTEXT, step)]
            assert np.concatenate(parts).tobytes() == whole.tobytes(), f"in steps of {step}"
        return whole.tobytes()


@pytest.mark.parametrize("cache", CACHES)
def test_a_query_has_the_same_bits_in_a_prompt_and_alone_on_any_target(tmp_path, cache):
    decoder = Decoder(tmp_path, cache)
    bits = decoder.check(threads=1)
    for target, threads in zip(OTHER_TARGETS, (2, 5), strict=False):
        assert decoder.check(target=target, threads=threads) == bits


@pytest.mark.parametrize("cache", CACHES)
def test_a_cache_is_read_as_it_is_stored(tmp_path, cache):
    assert generators_of(Decoder(tmp_path, cache).compile()) == ["attention"]


@pytest.mark.parametrize(
    ("heads", "groups", "features", "outputs"), [(2, 2, 17, 5), (7, 1, 40, 150), (22, 2, 8, 1), (16, 1, 1, 33)]
)
def test_odd_sizes(tmp_path, heads, groups, features, outputs):
    Decoder(tmp_path, heads=heads, groups=groups, features=features, outputs=outputs).check(threads=3)


@pytest.mark.parametrize("mask", MASKS)
def test_leaving_hidden_keys_out_changes_no_bit(tmp_path, mask):
    decoder = Decoder(tmp_path, mask=mask, features=16, outputs=16)
    # Without fusion a mask is stored, and the kernel cannot know what it holds.
    unfused = decoder.run(decoder.compile(disable_pass="fuse"), 0, CONTEXT)
    assert decoder.check(threads=2) == unfused.tobytes()


@pytest.mark.parametrize("mask", ["causal", "window", "negated", "added", "from data"])
def test_hidden_keys_are_left_out(tmp_path, mask):
    """Weighing a NaN would spread it, even by zero."""
    decoder = Decoder(tmp_path, mask=mask, features=16, outputs=16)
    decoder.stored["v"][:, [0, 250]] = [[np.nan if "70" in MASKS[mask][0] else 1], [np.nan]]
    is_spoilt = np.isnan(decoder.run(decoder.compile(), 0, CONTEXT)).any(axis=1)
    assert not is_spoilt[200:248].any()
    assert is_spoilt[250]


def test_a_bound_that_wraps_hides_what_it_says(tmp_path):
    decoder = Decoder(tmp_path, features=16, outputs=16)
    decoder.path.write_text(decoder.path.read_text().replace("key <= query", "key + start < 0"))
    decoder.visible = np.broadcast_to(np.arange(CONTEXT) > 200, (CONTEXT, CONTEXT))
    feeds = {"q": decoder.q, "past": np.zeros(0, np.float32), "start": np.array(2**63 - 201)}
    np.testing.assert_allclose(decoder.compile().run(decoder.stored | feeds)["y"], decoder.expected(), atol=2e-5)


def test_queries_are_rotated_as_they_are_staged(tmp_path):
    decoder = Decoder(tmp_path, "f16", query="rope(q, Past)")
    model = decoder.compile()
    *tables, attention = steps_of(model)
    assert {"concat", "cast"} <= set(attention["operations"])
    assert all("concat" not in step["operations"] for step in tables)
    assert decoder.run(model, 0, 140)[139].tobytes() == decoder.run(model, 139, 140).tobytes()


@pytest.mark.parametrize(("new", "past"), [(0, 0), (0, 5), (1, 0), (1, 1), (2, 31), (1, 128), (40, 120)])
def test_fixed_sizes_change_no_bit(tmp_path, new, past):
    decoder = Decoder(tmp_path, mask="window", features=24, outputs=24)
    fixed = decoder.run(decoder.compile(dims={"New": new, "Past": past}), past, past + new)
    assert fixed.tobytes() == decoder.run(decoder.compile(), past, past + new).tobytes()


ONNX_DECODERS = {
    "Attention": "y, keys, values = Attention<is_causal=1, q_num_heads=6, kv_num_heads=2>(q, k, v, , past_k, past_v)",
    "GroupQueryAttention": """y, keys, values = com.microsoft.GroupQueryAttention<num_heads=6, kv_num_heads=2>(
        q, k, v, past_k, past_v, last, total)""",
}


@pytest.mark.parametrize("operator", ONNX_DECODERS)
def test_onnx_decoders_keep_their_bits_and_leave_hidden_keys_out(operator):
    text = f"""<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]> test (
        float[1, new, 96] q, float[1, new, 32] k, float[1, new, 32] v, float[1, 2, past, 16] past_k,
        float[1, 2, past, 16] past_v, int32[1] last, int32 total
    ) => (float[] y, float[] keys, float[] values) {{ {ONNX_DECODERS[operator]} }}"""
    model = tenon.compile(onnx.parser.parse_model(text).SerializeToString(), no_fallback=True)
    tokens = {"q": noise(1, 150, 96), "k": noise(1, 150, 32, seed=1), "v": noise(1, 150, 32, seed=2)}
    tokens["v"][0, -1] = np.nan

    def run(step):
        cache = dict.fromkeys(["past_k", "past_v"], np.zeros((1, 2, 0, 16), np.float32))
        for end in range(step, 151, step):
            lengths = {"last": np.array([end - 1], np.int32), "total": np.array(end, np.int32)}
            results = model.run({name: x[:, end - step : end].copy() for name, x in tokens.items()} | cache | lengths)
            cache = {"past_k": results["keys"], "past_v": results["values"]}
            yield from results["y"][0]

    prompt, decoded = (np.array(list(run(step)))[:148] for step in (150, 1))
    assert np.isfinite(prompt).all()
    assert prompt.tobytes() == decoded.tobytes()
    assert generators_of(model)[-1] == "attention"


def test_the_causal_option_leaves_hidden_keys_out(tmp_path):
    (tmp_path / "main.tn").write_text("""
graph main(x: f32[2, N, 8], v: f32[2, N, 8], kept: bool[N]) -> (y: f32[2, N, 8]) {
    y = attention(x, x, v, kept, causal = true)
}""")
    model = tenon.compile(tmp_path / "main.tn")
    x, v, kept = noise(2, 200, 8), noise(2, 200, 8, seed=1), np.arange(200) % 5 != 1
    v[:, 198] = np.nan
    short = model.run({"x": x[:, :198].copy(), "v": v[:, :198].copy(), "kept": kept[:198]})["y"]
    assert np.isfinite(short).all()
    assert model.run({"x": x, "v": v, "kept": kept})["y"][:, :198].tobytes() == short.tobytes()


@pytest.mark.parametrize("target", ["native", *OTHER_TARGETS])
def test_an_added_mask_hides_nothing_that_an_earlier_run_left_behind(target, tmp_path):
    path = tmp_path / "causal.tn"
    path.write_text(
        "graph causal(q: f32[2, N, 16], k: f32[2, N, 16], v: f32[2, N, 16]) -> (y: f32[2, N, 16]) {\n"
        "    y = attention(q, k, v, mask = where(range(N)[:, none] < range(N), -inf, 0.0))\n"
        "}\n"
    )
    model = tenon.compile(path, threads=1, target=target)
    assert generators_of(model) == ["attention"]
    feeds = dict(zip("qkv", np.random.default_rng(0).standard_normal((3, 2, 131, 16), np.float32), strict=True))
    first = model.run(feeds)["y"]
    model.run({name: np.full_like(array, np.nan) for name, array in feeds.items()})
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(model.run(feeds)["y"], first)
