"""Times MiniLM and BERT-base against torch.compile, and fused loops against the bandwidth of the GPU's memory."""

import argparse
import sys

import torch

from bench.gpu import encoders, loops

NAMES = [*(encoder.name for encoder in encoders.ENCODERS), "loops"]


def main() -> int:
    """Runs the benchmark. The status is 1 if any result was wrong."""
    parser = argparse.ArgumentParser(prog="./dev gpu bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"among {', '.join(NAMES)}; default: all")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each engine; default: 7")
    parser.add_argument("--alone", action="store_true", help="leave out torch.compile, which takes a minute to start")
    parser.add_argument("--profile", action="store_true", help="also show the time of each of the encoders' kernels")
    arguments = parser.parse_args()
    names = set(arguments.names or NAMES)
    if not names <= set(NAMES) or arguments.rounds < 1:
        parser.error(f"the names are {', '.join(NAMES)}, and there must be a round")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    chosen = [encoder for encoder in encoders.ENCODERS if encoder.name in names]
    options = {"with_peers": not arguments.alone, "with_profile": arguments.profile}
    is_right = not chosen or encoders.measure(chosen, arguments.rounds, **options)
    is_right &= "loops" not in names or loops.measure(arguments.rounds)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
