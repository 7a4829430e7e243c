"""A language model, its answers, and conversations with it."""

import hashlib
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import tenon
from tenon import _core, distributed
from tenon._core import Error
from tenon._keywords import _count
from tenon.generation._files import locate
from tenon.generation._text import Message, Pieces, load_text

_UNLIMITED = 2**63 - 1
_SETTINGS = {"max_tokens": int, "temperature": float, "top_k": int, "top_p": float}


class Sampling(TypedDict, total=False):
    """How to generate. What is left out, or None, comes from the model's files; else generation is greedy."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None


def _agree(seed: int, request: str) -> int:
    """Rank 0's seed, with which all ranks choose the same tokens, if they have the same request."""
    requests = distributed.gather(hashlib.sha256(request.encode()).digest())
    for rank, other in enumerate(requests):
        if other != requests[0]:
            raise Error(f"ranks 0 and {rank} have different prompts or settings")
    return int(distributed.broadcast(str(seed).encode()))


class Answer(Iterator[str]):
    """Pieces of text, each generated when it is asked for.

    Attributes:
        tokens: The ids so far.
        usage: Counts and times so far, and why the answer ended.
    """

    tokens: list[int]
    usage: _core.Usage

    def __init__(self, model: "LanguageModel", prompt: Sequence[int]) -> None:
        self.tokens = []
        self.usage = model._decoder.usage
        self._model = model
        self._turn = model._turn
        self._pieces = Pieces(model.tokenizer, prompt)
        self._text: list[str] = []

    def __next__(self) -> str:
        while not self.usage.ending:
            if self._model._turn is not self._turn:
                raise Error("the model has begun another answer, so this one cannot go on")
            tokens = self._model._decoder.advance(1)
            self.usage = self._model._decoder.usage
            self.tokens += tokens
            if piece := self._pieces.add(tokens):
                self._text.append(piece)
                return piece
        raise StopIteration

    @property
    def text(self) -> str:
        """The text so far."""
        return "".join(self._text)

    def finish(self) -> str:
        """Generates the rest, and gives the whole text."""
        for _ in self:
            pass
        return self.text


class LanguageModel:
    """A compiled language model with its tokenizer and its cache. It gives one answer at a time.

    Args:
        name: A model on the Hugging Face Hub, its folder, a GGUF file, or a program beside a tokenizer.json.
        context: The most tokens of a prompt and its answer. By default, as many as the model was trained for.
        options: As for `tenon.compile`, such as `threads` and `kv_cache`.

    Attributes:
        model: The compiled model.
        tokenizer: A `tokenizers.Tokenizer`.
    """

    model: _core.Model
    tokenizer: Any

    def __init__(self, name: str | os.PathLike[str], *, context: int | None = None, **options: Any) -> None:
        path = locate(name)
        constants: dict[str, object] = dict(options.pop("set", None) or {})
        if context is not None:
            if not 0 < context < 2**31:
                raise Error(f"context must be above 0 and below 2^31, but is {context}")
            constants["context"] = context
        program = _core.ProgramOptions()
        program.graph = options.get("graph") or ""
        settings = {**_core.read_settings(os.fsencode(path), program), **constants}
        self._text = load_text(path)
        self.tokenizer = self._text.tokenizer
        self.model = tenon.compile(path, set=constants, **options)
        self._decoder = _core.Decoder(self.model, int(str(settings.get("context", _UNLIMITED))))
        self._defaults = {"max_tokens": _UNLIMITED, "temperature": 0.0, "top_k": 0, "top_p": 1.0, **self._text.defaults}
        self._defaults |= {name: kind(settings[name]) for name, kind in _SETTINGS.items() if name in settings}
        self._turn = object()

    @property
    def has_template(self) -> bool:
        """Whether the model takes messages, and not only plain text."""
        return self._text.template is not None

    def generate(self, prompt: str | Sequence[Message], **sampling: Unpack[Sampling]) -> Answer:
        """Continues plain text, or answers messages such as `[{"role": "user", "content": "Hello"}]`.

        The cache is reused as far as the prompt starts as the last one and its answer did.
        """
        if unknown := sampling.keys() - Sampling.__annotations__.keys():
            raise TypeError(f"generate got the unexpected keyword {min(unknown)!r}")
        given: Mapping[str, Any] = {name: value for name, value in sampling.items() if value is not None}
        chosen = {"seed": secrets.randbits(64), **self._defaults, **given}
        if chosen["temperature"] == 0 and "temperature" not in given and given.keys() & {"top_k", "top_p"}:
            chosen["temperature"] = 1.0
        for name, bits in ("max_tokens", 63), ("top_k", 63), ("seed", 64):
            chosen[name] = _count(name, chosen[name], bits=bits)
        ids = self._text.encode(prompt)
        if self.model.split != "none":
            chosen["seed"] = _agree(chosen.pop("seed"), repr((ids, sorted(chosen.items()))))
        self._turn = object()
        self._decoder.begin(ids, self._text.stops, **chosen)
        return Answer(self, ids)


class Chat:
    """A conversation, each turn of which reuses the cache. Without a chat template, it is one growing text."""

    def __init__(self, model: LanguageModel, system: str | None = None) -> None:
        self._model = model
        self._before: list[Message] = [] if system is None else [{"role": "system", "content": system}]
        self._answer: Answer | None = None

    @property
    def messages(self) -> list[Message]:
        """All that has been said, with as much of the last answer as has been generated."""
        return self._before + ([] if self._answer is None else [{"role": "assistant", "content": self._answer.text}])

    def send(self, text: str, **sampling: Unpack[Sampling]) -> Answer:
        """The answer to the user's next message. If this fails, the conversation stays as it was."""
        messages = [*self.messages, {"role": "user", "content": text}]
        prompt = messages if self._model.has_template else "".join(message["content"] for message in messages)
        self._answer = self._model.generate(prompt, **sampling)
        self._before = messages
        return self._answer


def generate(model: str | os.PathLike[str] | LanguageModel, prompt: str | Sequence[Message], **options: Any) -> Answer:
    """Answers once, as `tenon chat -p` does: a string is the user's message if the model has a chat template.

    Args:
        model: A `LanguageModel`, or the name to load one by.
        prompt: A string, or messages.
        options: `max_tokens`, `temperature`, `top_k`, `top_p` and `seed`; and with a name, those of `LanguageModel`.
    """
    sampling: Any = {name: options.pop(name) for name in Sampling.__annotations__ if name in options}
    if not isinstance(model, LanguageModel):
        model = LanguageModel(model, **options)
    elif options:
        raise TypeError(f"generate got the keyword {min(options)!r} for a model that is already loaded")
    return Chat(model).send(prompt, **sampling) if isinstance(prompt, str) else model.generate(prompt, **sampling)
