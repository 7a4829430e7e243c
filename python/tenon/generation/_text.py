"""Between text and a model's tokens: its tokenizer, its chat template, and the tokens that end an answer."""

import datetime
import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from tenon import _core
from tenon._core import Error
from tenon.generation._files import MOST_TOKENIZER_BYTES, need, need_tokenizers, read_object, read_text
from tenon.generation._vocabulary import LLAMA3, build_tokenizer

Message = Mapping[str, str]

# A GGUF file may name only the token that ends a document, although one of these ends a turn.
_TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<|end|>")
_CONTEXT_TOKENS = 4  # Of the prompt, by which a decoder knows whether the answer starts with a space.


def _refuse(message: str) -> NoReturn:
    raise Error(f"the chat template refuses these messages: {message}")


def _to_json(value: object, **options: Any) -> str:
    return json.dumps(value, **{"ensure_ascii": False, **options})


@dataclass
class Text:
    """What a model's files say about text."""

    tokenizer: Any
    template: str | None
    specials: dict[str, str]  # What a template calls bos_token and so on.
    stops: list[int]
    first: list[int] = field(default_factory=list)  # What plain text starts with, if the tokenizer does not add it.
    defaults: dict[str, Any] = field(default_factory=dict)  # Of sampling.

    def encode(self, prompt: str | Sequence[Message]) -> list[int]:
        """The tokens of plain text, or of messages up to where the assistant's answer starts."""
        text = prompt if isinstance(prompt, str) else self._render(prompt)
        valid = text.encode(errors="replace").decode()
        ids: list[int] = self.tokenizer.encode(valid, add_special_tokens=isinstance(prompt, str)).ids
        return self.first + ids if isinstance(prompt, str) else ids

    @functools.cached_property
    def _compiled(self) -> Any:
        sandbox = need("jinja2.sandbox").ImmutableSandboxedEnvironment
        environment = sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            raise_exception=_refuse, strftime_now=lambda form: f"{datetime.datetime.now():{form}}"
        )
        return environment.from_string(self.template)

    def _render(self, messages: Sequence[Message]) -> str:
        if self.template is None:
            raise Error("the model has no chat template, so it takes plain text and not messages")
        try:
            return str(self._compiled.render(messages=list(messages), add_generation_prompt=True, **self.specials))
        except Error:
            raise
        except Exception as error:  # A template can raise whatever Python's operators do.
            raise Error(f"the chat template failed: {error}") from error


class Pieces:
    """Turns tokens into text as they come, and holds back the bytes of a character until it is whole."""

    def __init__(self, tokenizer: Any, before: Sequence[int]) -> None:
        self._decode = tokenizer.decode
        self._tokens = list(before[-_CONTEXT_TOKENS:])
        self._shown = len(self._tokens)

    def add(self, tokens: Sequence[int]) -> str:
        """The text that the tokens complete. Without tokens, all that was held back."""
        self._tokens += tokens
        known: str = self._decode(self._tokens[: self._shown])
        text: str = self._decode(self._tokens)
        if tokens and (text.endswith("\ufffd") or len(text) <= len(known)):
            return ""
        # A run of single bytes is decoded as a whole, so what came before can change.
        piece = text[len(known) :] if text.startswith(known) else self._decode(self._tokens[self._shown :])
        del self._tokens[: self._shown]
        self._shown = len(self._tokens)
        return piece


def _from_folder(folder: Path) -> Text:
    tokenizer = need_tokenizers().Tokenizer.from_str(read_text(folder / "tokenizer.json", MOST_TOKENIZER_BYTES))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    config = read_object(folder / "tokenizer_config.json")
    generation = read_object(folder / "generation_config.json")
    given = {name: config.get(name) for name in ("bos_token", "eos_token", "unk_token", "pad_token")}
    specials = {name: token["content"] if isinstance(token, dict) else token for name, token in given.items() if token}
    template = config.get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    if (folder / "chat_template.jinja").exists():
        template = read_text(folder / "chat_template.jinja")
    ends = generation.get("eos_token_id", read_object(folder / "config.json").get("eos_token_id"))
    stops = [*(ends if isinstance(ends, list) else [ends]), tokenizer.token_to_id(specials.get("eos_token", ""))]
    usual = {"temperature": 1.0, "top_k": 50, "top_p": 1.0} if generation.get("do_sample") else {}
    defaults = {name: type(value)(generation.get(name, value) or 0) for name, value in usual.items()}
    return Text(tokenizer, template, specials, [int(stop) for stop in stops if stop is not None], defaults=defaults)


def _from_gguf(path: Path) -> Text:
    metadata = json.loads(_core.read_gguf_metadata(os.fsencode(path)))
    fields = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    if "tokens" not in fields:
        if not path.with_name("tokenizer.json").exists():
            raise Error(f"{path} has no vocabulary, and there is no tokenizer.json beside it")
        return _from_folder(path.parent)
    tokenizer = build_tokenizer(fields)
    ids = {name: fields[f"{name}_token_id"] for name in ("bos", "eos", "eot", "eom") if f"{name}_token_id" in fields}
    specials = {f"{name}_token": fields["tokens"][number] for name, number in ids.items()}
    stops = [number for name, number in ids.items() if name != "bos"]
    stops += [number for number, token in tokenizer.get_added_tokens_decoder().items() if token.content in _TURN_ENDS]
    has_first = fields.get("add_bos_token", fields["model"] == "llama" or fields.get("pre") in LLAMA3)
    return Text(tokenizer, metadata.get("tokenizer.chat_template"), specials, stops, [ids["bos"]] if has_first else [])


def load_text(path: Path) -> Text:
    """From a model's folder, the folder of a program, or a GGUF file."""
    try:
        if path.is_dir() or path.suffix.lower() in {".tn", ".th"}:
            return _from_folder(path if path.is_dir() else path.parent)
        return _from_gguf(path)
    except Error:
        raise
    except Exception as error:  # The tokenizers package raises no narrower type.
        raise Error(f"the tokenizer of {path} is not valid: {type(error).__name__}: {error}") from error
