"""Language models against transformers, sampling, conversations and `tenon chat`."""

import functools
import json
import os
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
import torch

import tenon
from language_models import CONFIGURATIONS, CONTEXT, WORDS, convert, save_model, trained_tokenizer, write_gguf
from tenon.generation._text import Pieces, load_text

IDS = np.random.default_rng(0).integers(2, 280, 150)
LOGITS = np.array([1.0, 3.0, -np.inf, 2.0, 0.0, 2.5])
CONSTANT = """graph step(ids: i64[Tokens], start: i64[]) -> (logits) {
    logits = tensor([1.0, 3.0, -inf, 2.0, 0.0, 2.5])[none] / cast(ids[-1], f32)
}
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder and the module of an architecture."""

    @functools.cache
    def save(architecture):
        folder = tmp_path_factory.mktemp(architecture)
        return folder, save_model(architecture, folder)

    return save


@pytest.fixture(scope="module")
def llama(saved):
    return tenon.LanguageModel(saved("llama")[0])


@pytest.fixture
def copy(saved, tmp_path):
    """A Llama's folder, to be changed."""
    return shutil.copytree(saved("llama")[0], tmp_path / "copy")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def logits_in_pieces(model, ends):
    pieces = zip([0, *ends], ends, strict=False)
    return np.concatenate([model.run({"ids": IDS[start:end], "start": start})["logits"] for start, end in pieces])


def expected_logits(module):
    return module(torch.from_numpy(IDS)[None]).logits[0].detach().numpy()


@pytest.mark.parametrize("architecture", CONFIGURATIONS)
def test_greedy_text_is_that_of_transformers(saved, architecture):
    folder, module = saved(architecture)
    model = tenon.LanguageModel(folder)
    prompt = model.tokenizer.encode(WORDS * 12).ids
    assert len(prompt) > 512
    expected = module.generate(torch.tensor([prompt]), max_new_tokens=30, do_sample=False)[0, len(prompt) :].tolist()
    answer = model.generate(WORDS * 12, max_tokens=30)
    assert answer.finish() == model.tokenizer.decode(expected)
    assert answer.tokens == [token for token in expected if token != 1]


@pytest.mark.parametrize("architecture", CONFIGURATIONS)
def test_a_gguf_file_gives_the_logits_of_transformers(saved, architecture, tmp_path):
    module = saved(architecture)[1]
    model = tenon.compile(convert(module, tmp_path / "model.gguf"), kv_cache="f32", set={"all_logits": "true"})
    logits = logits_in_pieces(model, [150])
    np.testing.assert_allclose(logits, expected_logits(module), rtol=0, atol=5e-4)
    np.testing.assert_array_equal(logits_in_pieces(model, [1, 2, 70, *range(120, 151)]), logits)


@pytest.mark.parametrize(("kv_cache", "error"), [("f16", 0.08), ("int8", 0.08), ("int4", 0.5)])
def test_quantised_logits_have_the_same_bits_in_a_prompt_and_decoded(saved, kv_cache, error, tmp_path):
    module = saved("llama")[1]
    model = tenon.compile(convert(module, tmp_path / "q.gguf", "Q8_0"), kv_cache=kv_cache, set={"all_logits": "true"})
    logits, expected = logits_in_pieces(model, [150]), expected_logits(module)
    assert np.linalg.norm(logits - expected) < error * np.linalg.norm(expected)
    np.testing.assert_array_equal(logits_in_pieces(model, [1, 2, 70, *range(120, 151)]), logits)


def test_compare_shows_what_each_layer_loses(saved, cli, tmp_path):
    folder, module = saved("qwen2")
    assert "they agree" in cli("compare", folder, "--dim", "Tokens=3").stdout
    costs = cli("compare", folder, "--dim", "Tokens=3", "--quantize", "int4").stdout
    assert "blk.1.ffn_down" in costs
    assert "With int4, output 'logits' is off by" in costs
    blocks = convert(module, tmp_path / "q.gguf", "Q8_0")
    report = json.loads(cli("compare", blocks, "--dim", "Tokens=3", "--json").stdout)
    assert report["quantize"] == "8-bit activations"
    assert 1e-3 < report["outputs"][0]["error"]["rms"] < 0.05


def test_a_profile_holds_decoding_to_the_limit_of_memory(saved, cli, tmp_path):
    blocks = convert(saved("qwen2")[1], tmp_path / "q.gguf", "Q8_0")
    report = json.loads(cli("bench", blocks, "--dim", "Tokens=1", "--profile", "--json").stdout)
    kernels = report["profile"]["kernels"]
    assert {kernel["limit"] for kernel in kernels if kernel["generator"] == "quantized"} == {"memory"}
    assert all(kernel["bytes"] < 4096 for kernel in kernels if "scatter" in kernel["operations"])


def test_a_model_is_found_by_its_weights_and_read_past_byte_order_marks(llama, copy):
    for path in copy.glob("*.json"):
        path.write_text(path.read_text(), encoding="utf-8-sig")
    model = tenon.LanguageModel(min(copy.glob("*.safetensors")))
    assert model.generate(WORDS, max_tokens=4).finish() == llama.generate(WORDS, max_tokens=4).finish()


def test_turns_reuse_the_cache_and_change_nothing(llama):
    chat = tenon.Chat(llama, system="be brief")
    first = chat.send("hello", max_tokens=5)
    assert "".join(first) == first.text == chat.messages[-1]["content"]
    second = chat.send("and you", max_tokens=8)
    messages = chat.messages[:-1]
    second.finish()
    assert second.usage.reused >= first.usage.reused + first.usage.prompt_tokens
    assert (second.usage.tokens, second.usage.ending) == (8, "max_tokens")
    abandoned = llama.generate("x")
    afresh = tenon.generate(llama, messages, max_tokens=8)
    assert (afresh.usage.reused, afresh.finish(), afresh.tokens) == (0, second.text, second.tokens)
    with pytest.raises(tenon.Error, match="another answer"):
        next(abandoned)


def test_the_context_bounds_prompt_and_answer(saved, llama):
    with pytest.raises(tenon.Error, match=f"the prompt has 701 tokens, but the context length is {CONTEXT}"):
        llama.generate("~" * 701)
    with pytest.raises(tenon.Error, match="the context is full"):
        llama.model.run({"ids": [1, 2], "start": CONTEXT - 1})
    answer = tenon.LanguageModel(saved("llama")[0], context=10).generate("~" * 7)
    answer.finish()
    assert (answer.usage.tokens, answer.usage.ending) == (4, "context")


@pytest.fixture(scope="module")
def constant(tmp_path_factory):
    """A decoder whose logits are `LOGITS` after the token 1, and have a NaN after 0."""
    path = tmp_path_factory.mktemp("constant") / "model.tn"
    path.write_text(CONSTANT)
    return tenon._core.Decoder(tenon.compile(path, threads=1), 10)


def draws(decoder, seeds, temperature=1.0, top_k=0, top_p=1.0):
    for seed in seeds:
        decoder.begin([1], [], 1, temperature, top_k, top_p, seed)
        yield from decoder.advance(1)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"temperature": 2.0}, [0, 1, 3, 4, 5]),
        ({"temperature": 1e-300}, [1]),
        ({"top_k": 3}, [1, 3, 5]),
        ({"top_p": 0.7}, [1, 5]),
        ({"top_p": 0.8}, [1, 3, 5]),
        ({"top_k": 3, "top_p": 0.8}, [1, 5]),
    ],
)
def test_tokens_are_drawn_in_proportion(constant, settings, kept):
    counts = Counter(draws(constant, range(1500), **settings))
    assert sorted(counts) == kept
    weights = np.exp((LOGITS[kept] - 3) / settings.get("temperature", 1))
    np.testing.assert_allclose([counts[token] / 1500 for token in kept], weights / weights.sum(), atol=0.04)


def test_a_seed_repeats_and_a_stop_ends(llama, constant):
    texts = [llama.generate("the", top_p=0.9, seed=seed, max_tokens=12).finish() for seed in (1, 2, 1)]
    assert texts[0] == texts[2] != texts[1]
    constant.begin([1], [1], 5, 0.0, 0, 1.0, 0)
    assert (constant.advance(5), constant.usage.ending) == ([], "stop")
    constant.begin([0], [], 5, 0.0, 0, 1.0, 0)
    with pytest.raises(tenon.Error, match="the model gave a logit of"):
        constant.advance(1)


@pytest.mark.parametrize(
    "setting", [{"temperature": -1}, {"top_p": 0}, {"top_k": -1}, {"max_tokens": -1}, {"seed": -1}]
)
def test_a_setting_out_of_range_is_named(llama, setting):
    with pytest.raises(tenon.Error, match=f"{min(setting)} must be"):
        llama.generate("the", **setting)


def test_a_program_takes_its_settings_from_its_infer_block(copy):
    (copy / "model.tn").write_text(CONSTANT.replace("3.0", "-inf") + "infer step {\n max_tokens = 3\n}")
    model = tenon.LanguageModel(copy / "model.tn")
    answer = model.generate("a")
    answer.finish()
    assert answer.tokens == [5, 5, 5]


def test_a_gguf_vocabulary_cuts_text_as_the_original_does(saved, tmp_path):
    text = load_text(convert(saved("qwen2")[1], tmp_path / "model.gguf"))
    sample = f"<s>{WORDS}</s>\n\n  it's 2024 🙂"
    ids = text.encode(sample)
    assert ids == trained_tokenizer().encode(sample).ids
    pieces = Pieces(text.tokenizer, [])
    shown = [pieces.add([token]) for token in ids]
    assert "".join(shown) == f"{WORDS}\n\n  it's 2024 🙂"
    assert shown[-4:] == ["", "", "", "🙂"]


def test_sentence_pieces_join_by_score(tmp_path):
    tokens = ["<unk>", "<s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "c", "ab", "bc", "▁a"]
    fields = {"model": "llama", "tokens": tokens, "scores": [0.0] * 8 + [-3.0, -1.0, -2.0], "bos_token_id": 1}
    fields["token_type"] = [2, 3, 6, 6] + [1] * 7
    metadata = {f"tokenizer.ggml.{key}": value for key, value in fields.items()}
    text = load_text(write_gguf(tmp_path / "model.gguf", {}, metadata=metadata))
    ids = text.encode("abc é")
    assert [tokens[token] for token in ids] == ["<s>", "▁a", "bc", "▁", "<0xC3>", "<0xA9>"]
    pieces = Pieces(text.tokenizer, ids[:3])
    assert [pieces.add([token]) for token in ids[3:]] == [" ", "", "é"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception('no system role') }}", "refuses these messages: no system role"),
        ("{% if %}", "the chat template failed"),
    ],
)
def test_a_template_stays_in_its_sandbox(copy, template, message):
    (copy / "chat_template.jinja").write_text(template)
    with pytest.raises(tenon.Error, match=message):
        load_text(copy).encode([{"role": "user", "content": "hello"}])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "the architecture 'mamba' is not supported; those that are: gpt2, llama, qwen2"),
        ({"hidden_size": "64"}, "expected 'hidden_size' to be a positive whole number"),
        ({"num_attention_heads": 0}, "expected 'num_attention_heads' to be"),
        ({"hidden_act": "gelu"}, '\'hidden_act\' is "gelu", but only "silu"'),
        ({"rope_scaling": {"type": "yarn"}}, "the rope scaling 'yarn'"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight', is missing"),
    ],
)
def test_a_configuration_that_cannot_be_run_is_refused(copy, changes, message):
    edit(copy / "config.json", **changes)
    with pytest.raises(tenon.Error, match=message):
        tenon.LanguageModel(copy)


def test_a_tokenizers_package_with_another_api_is_named(copy, monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(tenon.Error, match=r"not 1\.0\.1: pip install 'tokenizers<1'"):
        tenon.LanguageModel(copy)


def test_missing_files_are_named(copy, tmp_path):
    shard = max(copy.glob("model-*.safetensors"))
    shard.unlink()
    with pytest.raises(tenon.Error, match=shard.name):
        tenon.LanguageModel(copy)
    (copy / "tokenizer.json").unlink()
    with pytest.raises(tenon.Error, match=r"tokenizer\.json"):
        tenon.LanguageModel(copy)
    with pytest.raises(tenon.Error, match="there is no file or folder"):
        tenon.LanguageModel(str(tmp_path / "nothing"))
    with pytest.raises(tenon.Error, match="the architecture 'gemma'"):
        tenon.LanguageModel(write_gguf(tmp_path / "model.gguf", {}, "gemma"))


def test_the_command_hands_over_to_the_package(cli, saved, llama, plain_build):
    folder = saved("llama")[0]
    environment = {**os.environ, "TENON_PYTHON": sys.executable}
    done = cli("chat", folder, "-p", "hello", "--max-tokens", 6, env=environment)
    assert done.stdout == tenon.generate(llama, "hello", max_tokens=6).finish() + "\n"
    assert "answer: 6 tokens" in done.stderr and "tokens/s" in done.stderr
    turns = cli("chat", folder, "--max-tokens", 6, input="hello\nagain\n", env=environment)
    assert turns.stdout.startswith(done.stdout) and "in the cache" in turns.stderr
    assert "--top-p" in cli.refusal("chat", folder, "--top-p", 2, status=2)
    assert "no file" in cli("chat", "./absent.gguf", status=1, env=environment).stderr
    assert "'hf download owner/Model-0.5B'" in cli.refusal("compare", "owner/Model-0.5B")
    assert "hf download" not in cli.refusal("compare", "absent/model.onnx")
    shared = ["-p", "hello", "--max-tokens", 1, "--no-fallback", "--dump-after", "pack"]
    assert "# after pack" in cli("chat", folder, *shared, env=environment).stderr
    assert "absent.so" in cli("chat", folder, *shared, "--plugin", "absent.so", status=1, env=environment).stderr
    for lacking in {"TENON_PYTHON": "./absent"}, {"PYTHONPATH": ""}:
        assert "needs Tenon's Python package" in cli("chat", folder, status=1, env=environment | lacking).stderr
