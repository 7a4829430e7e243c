"""Runs on every rank: divides each model of a list in each way, and saves what this rank got."""

import pickle
import sys
from pathlib import Path

import numpy as np

import tenon


def outcome(model, options, runs, parallel):
    """The plan and each run's outputs, or the message of a refusal."""
    try:
        compiled = tenon.compile(model, parallel=parallel, threads=1, **options)
    except tenon.Error as error:
        return str(error)
    outputs = [compiled.run(feeds) for feeds in runs]
    compiled.reset()
    return {"plan": compiled.plan(json=True), "outputs": outputs, "again": compiled.run(runs[0])}


def refusal(action):
    try:
        action()
    except tenon.Error as error:
        return str(error)
    return None


def runs_while_hot(model):
    """Whether each result was right until every rank had kernels for the shape, which each gets in its own time."""
    compiled = tenon.compile(model, parallel="data", threads=1)
    for number in range(20_000):
        x = np.full((40_000, 1), number % 100 / 100, np.float32)
        if not np.allclose(compiled.run({"x": x, "z": [0]})["y"], np.tanh(x)):
            return False
        if all(tenon.distributed.gather(bytes(compiled.stats.specialized))):
            return True
    return False


def main(folder):
    rank = tenon.distributed.rank()
    cases = pickle.loads((folder / "cases.pickle").read_bytes())
    results = {(name, split): outcome(*case, split) for name, (*case, splits) in cases.items() for split in splits}

    model, _, runs, _ = cases["transformer"]
    results["other weights"] = refusal(lambda: tenon.compile(model, parallel="tensor", seed=rank))
    results["other splits"] = refusal(lambda: tenon.compile(model, parallel="data" if rank else "tensor"))
    results["too large"] = refusal(lambda: tenon.compile(model, parallel="auto", memory=1000))
    compiled = tenon.compile(model, parallel="pipeline", threads=1)
    tokens = runs[0]["tokens"]
    results["other inputs"] = refusal(lambda: compiled.run({"tokens": tokens + rank}))
    results["goes on"] = compiled.run(runs[0])
    results["hot"] = runs_while_hot(cases["rows"][0])
    (folder / f"rank{rank}.pickle").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
