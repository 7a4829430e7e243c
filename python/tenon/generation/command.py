"""`tenon chat`, from where the native command has checked its options."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tenon import distributed
from tenon._core import Error, Usage
from tenon.generation._model import Answer, Chat, LanguageModel, Sampling

_INTERRUPTED = 128 + signal.SIGINT
_TYPES: dict[str, type] = {"temperature": float, "top_p": float, "no_cache": bool, "no_fallback": bool}
_TYPES |= dict.fromkeys(["top_k", "seed", "max_tokens", "context", "threads", "memory"], int)


def _parse(arguments: Sequence[str]) -> dict[str, Any]:
    options: dict[str, Any] = {"set": {}, "parallel": "auto"}
    for keyword, _, value in (argument.partition("=") for argument in arguments):
        if keyword == "set":
            options[keyword].update([value.split("=", 1)])
        elif keyword in {"disable_pass", "dump_after", "plugin"}:
            options.setdefault(keyword, []).append(value)
        else:
            options[keyword] = _TYPES.get(keyword, str)(value)
    return options


def _summary(usage: Usage) -> str:
    prompt = f"prompt: {usage.prompt_tokens} tokens, {usage.prompt_tokens / usage.prompt_seconds:.1f} tokens/s"
    reused = f", after {usage.reused} in the cache" if usage.reused else ""
    speed = f", {usage.steps / usage.step_seconds:.1f} tokens/s" if usage.steps else ""
    reason = {"context": "; the context is full", "max_tokens": "; that is the limit"}.get(usage.ending, "")
    return f"[{prompt}{reused}; answer: {usage.tokens} tokens{speed}{reason}]"


def _show(answer: Answer) -> None:
    try:
        for piece in answer:
            print(piece, end="", flush=True)
    finally:
        print(flush=True)
    print(_summary(answer.usage), file=sys.stderr)


def _typed_lines() -> Iterator[str]:
    # Importing it gives `input` line editing and a history.
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401
    while True:
        try:
            yield input("> ")
        except EOFError:
            print()
            return


def _converse(chat: Chat, sampling: Sampling) -> None:
    """On a terminal, Ctrl-C or a message that is too long ends only that turn."""
    is_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    for line in _typed_lines() if is_terminal else sys.stdin:
        try:
            if line.strip():
                _show(chat.send(line.rstrip("\r\n"), **sampling))
        except (KeyboardInterrupt, Error) as error:
            if not is_terminal:
                raise
            print(f"tenon: {str(error) or 'stopped'}", file=sys.stderr)


def _serve(chat: Chat, prompt: str | None, sampling: Sampling) -> None:
    """Every rank generates each answer. Only rank 0 has standard input, and it alone prints."""
    leads = distributed.rank() == 0

    def lines() -> Iterator[str]:
        while line := distributed.broadcast(sys.stdin.readline().encode() if leads else b"").decode():
            if line.strip():
                yield line.rstrip("\r\n")

    for text in lines() if prompt is None else [prompt]:
        answer = chat.send(text, **sampling)
        if leads:
            _show(answer)
        answer.finish()


def main(arguments: Sequence[str]) -> int:
    """Runs the command with a KEYWORD=VALUE for each option, and returns its exit status."""
    options = _parse(arguments)
    prompt, system = options.pop("prompt", None), options.pop("system", None)
    sampling: Any = {name: options.pop(name) for name in Sampling.__annotations__ if name in options}
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in sys.stdin, sys.stdout:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        model = LanguageModel(**options)
        chat = Chat(model, system)
        if model.model.split != "none":
            _serve(chat, prompt, sampling)
        elif prompt is None:
            _converse(chat, sampling)
        else:
            _show(chat.send(prompt, **sampling))
    except Error as error:
        print(f"tenon: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
