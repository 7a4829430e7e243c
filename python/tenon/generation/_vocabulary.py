"""Building a tokenizer from the vocabulary in a GGUF file's metadata."""

from collections.abc import Mapping
from typing import Any

from tenon._core import Error
from tenon.generation._files import need_tokenizers

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4  # Kinds of token.
_SPACE = "\u2581"


def _words(digits: str) -> str:
    contraction = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
    return contraction + r"|[^\r\n\p{L}\p{N}]?\p{L}+|" + digits + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


LLAMA3 = ("llama-bpe", "llama-v3", "llama3")
_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# For each value of "tokenizer.ggml.pre", the patterns that cut text into words, in turn.
_PATTERNS = {
    "gpt-2": [_GPT2_WORDS],
    "smollm": [r"\p{N}", _GPT2_WORDS],
    **{name: [_words(r"\p{N}")] for name in ("qwen2", "deepseek-r1-qwen")},
    **{name: [_words(r"\p{N}{1,3}")] for name in LLAMA3},
}


def _byte_pairs(fields: Mapping[str, Any], ids: dict[str, int]) -> Any:
    library = need_tokenizers()
    cutter = fields.get("pre", "gpt-2")
    if cutter not in _PATTERNS:
        raise Error(f"the pre-tokenizer '{cutter}' is not supported; those that are: {', '.join(_PATTERNS)}")
    merges = [tuple(merge.split(" ")) for merge in fields["merges"]]
    tokenizer = library.Tokenizer(library.models.BPE(ids, merges, ignore_merges=cutter in LLAMA3))
    steps = [library.pre_tokenizers.Split(library.Regex(pattern), "isolated") for pattern in _PATTERNS[cutter]]
    as_bytes = library.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = library.pre_tokenizers.Sequence([*steps, as_bytes])
    tokenizer.decoder = library.decoders.ByteLevel()
    return tokenizer


def _sentence_pieces(fields: Mapping[str, Any], ids: dict[str, int]) -> Any:
    """SentencePiece joins first whichever neighbours make the piece with the highest score."""
    library = need_tokenizers()
    pieces = sorted(ids, key=lambda piece: -fields["scores"][ids[piece]])
    halves = ((piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in halves if left in ids and right in ids]
    tokenizer = library.Tokenizer(library.models.BPE(ids, merges, byte_fallback=True))
    encoding = [library.normalizers.Replace(" ", _SPACE)]
    decoding = [library.decoders.Replace(_SPACE, " "), library.decoders.ByteFallback(), library.decoders.Fuse()]
    if fields.get("add_space_prefix", True):
        encoding.append(library.normalizers.Prepend(_SPACE))
        decoding.append(library.decoders.Strip(" ", left=1))
    tokenizer.normalizer = library.normalizers.Sequence(encoding)
    tokenizer.decoder = library.decoders.Sequence(decoding)
    return tokenizer


def build_tokenizer(fields: Mapping[str, Any]) -> Any:
    """The tokenizer for the metadata under "tokenizer.ggml.". It adds no token at the start of a text."""
    builders = {"gpt2": _byte_pairs, "llama": _sentence_pieces}
    if fields["model"] not in builders:
        raise Error(f"the tokenizer '{fields['model']}' is not supported; those that are: {', '.join(builders)}")
    tokens = fields["tokens"]
    tokenizer = builders[fields["model"]](fields, {token: number for number, token in enumerate(tokens)})
    added = need_tokenizers().AddedToken
    kinds = zip(tokens, fields.get("token_type", ()), strict=False)
    whole = [(token, kind) for token, kind in kinds if kind in {_UNKNOWN, _CONTROL, _USER_DEFINED}]
    tokenizer.add_tokens([added(token, normalized=False, special=kind != _USER_DEFINED) for token, kind in whole])
    return tokenizer
