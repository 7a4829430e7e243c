"""Models divided among 2 and 3 ranks. Each number of ranks is launched once, for all the cases."""

import json
import pickle
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import tenon
from graphs import model_of, noise
from mpi_support import mpirun, needs_mpi
from test_hot_shapes import ROWS

ROOT = Path(__file__).resolve().parents[2]
TRANSFORMER = ROOT / "examples" / "transformer.tn"
SPLITS = ["data", "tensor", "pipeline"]
SMALL = {"vocabulary": 101, "context": 16, "width": 48, "heads": 4}
LLAMA = {"vocabulary": 97, "width": 128, "hidden": 384, "layers": 3, "heads": 4, "groups": 2, "context": 32}
GPT2 = {
    "vocabulary": 97,
    "width": 48,
    "hidden": 96,
    "layers": 2,
    "heads": 3,
    "places": 32,
    "context": 32,
    "tied": False,
}
SPEEDS = ["--compute-speed", 100, "--memory-speed", 20, "--link-speed", 5, "--link-latency", 2]
MIXING = """import "std/nn" as nn
graph mix(x: f32[Batch, 40], scale: f32[]) -> (y, top, total) {
    state total: f32[40] = ones()
    first = relu(nn.linear(x, 40))
    second = nn.linear(first - mean(first, axis = 0), 40) * scale
    total := total + sum(second, axis = 0)
    y = nn.linear(second + total, 50)
    top = argmax(y, axis = 1)
}"""


def attention_in_pieces():
    """As exporters write it, with one product for queries, keys and values, and then a size that rests on data."""
    text = """(float[b, t, 32] x) => (float[b, t, 40] y, int64[?, ?] where) {
        all = MatMul(x, qkv)
        heads = Reshape(all, split)
        turned = Transpose<perm = [2, 0, 3, 1, 4]>(heads)
        q, k, v = Split<axis = 0, num_outputs = 3>(turned)
        keys = Transpose<perm = [0, 1, 2, 4, 3]>(k)
        scores = MatMul(q, keys)
        weights = Softmax(scores)
        mixed = MatMul(weights, v)
        single = Squeeze(mixed, first)
        back = Transpose<perm = [0, 2, 1, 3]>(single)
        merged = Reshape(back, merge)
        out = MatMul(merged, projection)
        added = Add(out, x)
        y = MatMul(added, head)
        large = Greater(y, limit)
        where = NonZero(large)
    }"""
    weights = {"qkv": noise(32, 96) / 8, "projection": noise(32, 32) / 8, "head": noise(32, 40) / 8}
    return model_of(text, split=[0, 0, 3, 4, 8], merge=[0, 0, 32], first=[0], limit=1.5, **weights)


def convolutions():
    text = """(float[5, 16, 6, 6] x) => (float[5, 20, 6, 6] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first)
        b = BatchNormalization(a, gain, shift, shift, gain)
        c = Relu(b)
        d = Conv<pads = [1, 1, 1, 1]>(c, second)
        e = Relu(d)
        y = Conv<pads = [1, 1, 1, 1]>(e, third)
    }"""
    filters = {"first": noise(16, 16, 3, 3), "second": noise(16, 16, 3, 3, seed=1), "third": noise(20, 16, 3, 3)}
    return model_of(text, gain=1 + noise(16) ** 2, shift=noise(16), **{name: w / 12 for name, w in filters.items()})


def cases(folder):
    """For each name: the model, its options, the inputs of each run, and the splits to try."""
    random = np.random.default_rng(0)
    (folder / "mixing.tn").write_text(MIXING)
    batches = [{"tokens": random.integers(0, 100, shape)} for shape in [(11, 7), (1, 16), (6, 1)]]
    turns = [{"ids": random.integers(0, 97, count), "start": start} for start, count in [(0, 9), (9, 1), (10, 3)]]
    rows = [{"x": noise(count, 40), "scale": np.float32(0.5)} for count in (7, 2)]
    single = model_of("(float[1, 4] x) => (float[1, 4] y) { y = MatMul(x, w) }", w=noise(4, 4))
    return {
        "transformer": (TRANSFORMER, {"set": SMALL}, batches, SPLITS),
        "interpreted": (TRANSFORMER, {"set": SMALL | {"depth": 1}, "backend": "reference"}, batches[2:], SPLITS),
        "llama": (ROOT / "std" / "llama.tn", {"set": LLAMA}, turns, SPLITS),
        "quantised": (
            ROOT / "std" / "llama.tn",
            {"set": LLAMA, "quantize": "int4", "kv_cache": "int8"},
            turns,
            SPLITS[1:],
        ),
        "bf16": (TRANSFORMER, {"set": SMALL | {"depth": 1}, "precision": "bf16"}, batches[:1], ["tensor"]),
        "gpt2": (ROOT / "std" / "gpt2.tn", {"set": GPT2}, turns, SPLITS[1:]),
        "mixing": (folder / "mixing.tn", {}, rows, SPLITS),
        "pieces": (attention_in_pieces(), {}, [{"x": noise(5, 6, 32)}], SPLITS),
        "convolutions": (convolutions(), {}, [{"x": noise(5, 16, 6, 6)}], SPLITS),
        "single": (single, {}, [], SPLITS),
        "rows": (ROWS, {}, [], []),
    }


NAMES = ["transformer", "interpreted", "llama", "quantised", "bf16", "gpt2", "mixing", "pieces", "convolutions"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases(folder)))
    return folder


@pytest.fixture(scope="module")
def alone(folder):
    """What one process gets."""
    results = {}
    for name, (model, options, runs, _) in cases(folder).items():
        compiled = tenon.compile(model, threads=1, **options)
        results[name] = {"plan": compiled.plan(json=True), "outputs": [compiled.run(feeds) for feeds in runs]}
    return results


@pytest.fixture(scope="module", params=[2, 3])
def ranks(request, folder):
    """What each rank got."""
    mpirun((request.param, sys.executable, Path(__file__).with_name("rank_checks.py"), folder))
    return [pickle.loads((folder / f"rank{rank}.pickle").read_bytes()) for rank in range(request.param)]


def communication(plan):
    steps = [step for region in plan["regions"] for step in region["steps"]]
    return [step["operations"][0] for step in steps if step["generator"] == "communication"]


@needs_mpi
@pytest.mark.parametrize("name", NAMES)
def test_every_rank_gets_the_results_of_one(ranks, alone, name):
    for split in (split for split in SPLITS if (name, split) in ranks[0]):
        for results in ranks:
            got = results[name, split]
            assert not isinstance(got, str), got
            assert communication(got["plan"])
            assert got["plan"]["fallback_nodes"] == 0 or name == "interpreted"
            np.testing.assert_equal(got["outputs"], ranks[0][name, split]["outputs"])
            np.testing.assert_equal(got["again"], got["outputs"][0])
        for outputs, wanted in zip(got["outputs"], alone[name]["outputs"], strict=True):
            for output, value in wanted.items():
                # Only a sum that is cut along its depth rounds in another way.
                cuts_sums = split == "tensor" and name not in {"quantised", "bf16"} and value.dtype.kind == "f"
                tolerance = 1e-5 * np.abs(value).max() if cuts_sums else 0
                np.testing.assert_allclose(
                    outputs[output], value, 0, tolerance, err_msg=f"{split} {output}", strict=True
                )


@needs_mpi
def test_a_layer_takes_two_all_reduces_and_a_batch_one_gather(ranks):
    for results in ranks:
        assert communication(results["transformer", "data"]["plan"]) == ["all-gather"]
        assert communication(results["mixing", "data"]["plan"]).count("all-gather") > 1
        for name, layers in ("transformer", 2), ("llama", 3), ("gpt2", 2), ("pieces", 0.5):
            lookups = {"gpt2": 2, "pieces": 0}.get(name, 1)
            assert communication(results[name, "tensor"]["plan"]).count("all-reduce") == 2 * layers + lookups
        # After the lookup, whose sum three ranks also gather, come four for each layer and one for the logits.
        gathers = (len(ranks) > 2) + 4 * 3 + 1
        assert communication(results["quantised", "tensor"]["plan"]) == ["all-reduce"] + ["all-gather"] * gathers
    assert communication(ranks[0]["transformer", "pipeline"]["plan"]).count("send") % (4 * len(ranks)) == 0


@needs_mpi
@pytest.mark.parametrize("split", SPLITS[1:])
@pytest.mark.parametrize("name", ["llama", "quantised"])
def test_a_rank_holds_only_its_own_weights(ranks, alone, name, split):
    held = [results[name, split]["plan"]["weight_bytes"] / alone[name]["plan"]["weight_bytes"] for results in ranks]
    assert max(held) < 0.62
    # Three ranks cannot each have one of two heads of keys.
    assert sum(held) < (1.5 if len(ranks) == 3 and split == "tensor" else 1.15)


@needs_mpi
def test_what_cannot_be_divided_or_differs_is_refused_on_every_rank(ranks):
    for results in ranks:
        assert (
            f"the batch is fixed at 1, too few for a data split among {len(ranks)} ranks" in results["single", "data"]
        )
        assert "needs a large constant matrix" in results["single", "tensor"]
        assert "can be cut into only 1" in results["single", "pipeline"]
        assert results["other weights"] == "ranks 0 and 1 have different models or weights"
        assert results["other splits"].startswith("ranks 0 and 1 have different options")
        assert results["other inputs"] == "ranks 0 and 1 have different inputs"
        assert results["too large"].count("but the limit is 1 kB") == 3
        np.testing.assert_equal(results["goes on"], ranks[0]["goes on"])


@needs_mpi
def test_ranks_stay_in_step_while_a_shape_gets_its_own_kernels(ranks):
    assert all(results["hot"] for results in ranks)


@needs_mpi
def test_run_chooses_a_split_and_one_rank_writes(cli):
    np.save("tokens.npy", np.arange(35).reshape(5, 7))
    cli("run", TRANSFORMER, "-i", "tokens=tokens.npy", "-o", "logits=one.npy")
    done = mpirun((2, cli.path, "run", TRANSFORMER, "-i", "tokens=tokens.npy", "-o", "logits=two.npy", *SPEEDS))
    assert done.stderr.count("note: 2 ranks take a") == 1
    np.testing.assert_allclose(np.load("two.npy"), np.load("one.npy"), 0, 1e-5)


@needs_mpi
def test_an_error_on_one_rank_ends_all(cli):
    np.save("tokens.npy", [[1, 2], [3, 999]])
    command = cli.path, "run", TRANSFORMER, "-i", "tokens=tokens.npy", "-o", "logits=y.npy", "--parallel", "data"
    assert "index 999 is out of range" in mpirun((2, *command), succeeds=False).stderr
    assert not Path("y.npy").exists()


@needs_mpi
def test_no_rank_waits_for_one_that_has_ended():
    script = "import tenon.distributed as d\nif d.rank() == 0: d.gather(b'')"
    done = mpirun((2, sys.executable, "-c", script), succeeds=False)
    assert "rank 1 has ended, but rank 0 still needs it" in done.stderr


def test_without_a_launcher_there_is_one_rank():
    assert (tenon.distributed.rank(), tenon.distributed.ranks(), tenon.distributed.broadcast(b"a")) == (0, 1, b"a")
    assert tenon.compile(convolutions(), parallel="tensor").split == "none"
    assert "libmpi" not in Path("/proc/self/maps").read_text()
    with pytest.raises(tenon.Error, match="there is no split 'rows'; the choices are auto, data"):
        tenon.compile(TRANSFORMER, parallel="rows")
    with pytest.raises(tenon.Error, match=r"the whole model needs .* but the limit is"):
        tenon.compile(convolutions(), memory=1000)


def test_the_plan_predicts_each_split_and_takes_the_cheapest_that_fits(cli):
    plan = "plan", TRANSFORMER, "--ranks", 2, "--dim", "Batch=64", "--dim", "Length=32", *SPEEDS
    free = json.loads(cli(*plan, "--json").stdout)
    splits = free["splits"]
    assert free["chosen"] == min(splits, key=lambda name: splits[name]["predicted_seconds"]) == "data"
    assert 1.8 < free["one_rank"]["predicted_seconds"] / splits["data"]["predicted_seconds"] <= 2
    assert splits["data"]["ranks"][0]["sends"] == [{"to": 1, "bytes": 32 * 32 * 256 * 4}]
    for split in splits.values():
        assert sum(rank["flops"] for rank in split["ranks"]) == free["one_rank"]["ranks"][0]["flops"]
    assert splits["pipeline"]["ranks"][1]["schedule"][-1]["end"] == splits["pipeline"]["predicted_seconds"]

    least = min(splits, key=lambda name: splits[name]["memory_bytes"])
    text = cli(*plan, "--memory", splits[least]["memory_bytes"]).stdout
    assert next(line for line in text.splitlines() if line.endswith("chosen")).startswith(least)
    assert "predicted schedule" in text
    assert "no split will do" in cli.refusal(*plan, "--memory", "0.5 MiB")

    cli(*plan, "--parallel", "pipeline", "-o", "ranks.svg")
    labels = [node.text for node in ElementTree.parse("ranks.svg").iter() if node.text]
    assert any(label.startswith("split: pipeline") for label in labels)
    assert any(label.startswith("rank 0 sends rank 1") for label in labels)
    steps = cli(*plan, "--parallel", "tensor", "--rank", 1).stdout
    assert "communication  all-reduce" in steps
    assert "0 fallback nodes" in steps


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--ranks 0", "--ranks"),
        ("--ranks 2 --rank 2", "must be below 2"),
        ("--parallel data", "need --ranks"),
        ("--ranks 2 --memory lots", "a size such as 512MB"),
        ("--ranks 2 --link-speed nan", "a positive number"),
    ],
)
def test_wrong_usage_of_the_plan(cli, options, message):
    assert message in cli.refusal("plan", TRANSFORMER, *options.split(), status=2)
