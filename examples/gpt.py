"""Trains gpt.tn on a text file, then lets it write.

python examples/gpt.py book.txt --steps 2000 --prompt "Once upon a time"
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import tenon

PROGRAM = Path(__file__).with_suffix(".tn")


def windows(text: bytes, context: int) -> dict[str, np.ndarray]:
    """Overlapping pieces of the text, and the byte that follows each byte of them."""
    pieces = np.lib.stride_tricks.sliding_window_view(np.frombuffer(text, np.uint8), context + 1)
    pieces = pieces[:: max(context // 4 - 1, 1)]
    return {"tokens": pieces[:, :-1], "next": pieces[:, 1:]}


def write(model: tenon.Model, prompt: bytes, count: int, context: int, temperature: float) -> bytes:
    """The prompt and `count` more bytes, each drawn from what the model expects."""
    random = np.random.default_rng(0)
    text = bytearray(prompt)
    for _ in range(count):
        logits = model.run({"tokens": np.array([text[-context:]], np.int64)})["logits"][0, -1]
        text.append(int(np.argmax(logits + temperature * random.gumbel(size=logits.shape))))
    return bytes(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("-o", "--output", default="gpt.safetensors")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--context", type=int, default=128)
    parser.add_argument("--set", action="append", default=[], metavar="CONST=VALUE", help="such as width=256")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--prompt", default="")
    parser.add_argument("--length", type=int, default=500, help="how many bytes to write")
    parser.add_argument("--temperature", type=float, default=0.8)
    options = parser.parse_args()

    sizes = dict(setting.partition("=")[::2] for setting in options.set) | {"context": options.context}
    try:
        text = options.text.read_bytes()
        if len(text) < 2 * options.context:
            sys.exit(f"{options.text} is too short to learn from")
        end = len(text) - max(len(text) // 20, options.context + 1) if len(text) > 20 * options.context else len(text)
        tenon.train(
            PROGRAM,
            windows(text[:end], options.context),
            options.output,
            validation=windows(text[end:], options.context) if end < len(text) else 0.0,
            steps=options.steps,
            resume=options.resume,
            set=sizes,
        )
        model = tenon.compile(PROGRAM, weights=options.output, set=sizes)
    except (OSError, tenon.Error) as error:
        sys.exit(str(error))
    written = write(model, options.prompt.encode() or text[:1], options.length, options.context, options.temperature)
    print(written.decode(errors="replace"))


if __name__ == "__main__":
    main()
