"""Training and chatting under mpirun."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import tenon
from language_models import convert, save_model
from mpi_support import launcher, mpirun, needs_mpi

pytestmark = needs_mpi

# The first matrix is large enough for three ranks to add it up in shares, and to fill a bucket by itself.
PROGRAM = """import "std/nn" as nn

graph fit(x: f32[Batch, 100]) -> (y: f32[Batch, 5]) {
    first = dropout(tanh(nn.linear(x, 170)), 0.25)
    second = relu(nn.linear(first, 101))
    y = nn.linear(second, 5)
}

train fit {
    loss = cross_entropy(y, label)
    optimizer = adamw(lr = 1e-2)
    clip = norm(0.5)
    batch_size = 11
}"""
# An epoch ends with a batch of one row, which leaves all ranks but the first idle.
ROWS = 23
STEPS = 7


@pytest.fixture
def train(cli):
    """The start of a command that trains the program."""
    random = np.random.default_rng(0)
    Path("fit.tn").write_text(PROGRAM)
    np.savez("data.npz", x=random.standard_normal((ROWS, 100), np.float32), label=random.integers(0, 5, ROWS))
    return cli.path, "train", "fit.tn", "--data", "data.npz", "--threads", 1


def assert_as_alone(path, **options):
    """Every file of the ranks' training must be that of one rank's."""
    tenon.train("fit.tn", "data.npz", "alone.safetensors", threads=1, verbose=False, **options)
    for ending in ".safetensors", ".checkpoint.safetensors", ".loss.csv":
        assert Path(path + ending).read_bytes() == Path("alone" + ending).read_bytes(), ending


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_end_with_the_bits_of_as_many_parts(train, ranks):
    done = mpirun((ranks, *train, "--steps", STEPS, "-o", "w.safetensors", "--validation-data", "data.npz"))
    assert done.stdout == f"wrote w.safetensors after step {STEPS}\n"
    assert done.stderr.count("epoch 1/3") == 1
    assert_as_alone("w", steps=STEPS, accumulate=ranks, validation="data.npz")


def test_a_death_ends_all_and_another_number_of_ranks_goes_on(train):
    options = "--accumulate", 6, "-o", "w.safetensors", "--checkpoint-every", 2
    # The second rank's shell leaves its process's number, and then becomes it.
    marked = "sh", "-c", 'echo $$ > pid; exec "$@"', "sh"
    command = launcher((1, *train, *options, "--steps", 10**8), (1, *marked, *train, *options, "--steps", 10**8))
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as ranks:
        while not Path("w.checkpoint.safetensors").exists() and ranks.poll() is None:
            time.sleep(0.01)
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        message = ranks.communicate(timeout=60)[1]
    assert ranks.returncode != 0
    assert "rank 1" in message
    assert not Path("w.safetensors").exists()

    saved = int(load_file("w.checkpoint.safetensors")["train/step"])
    done = mpirun((3, *train, *options, "--steps", saved + 3, "--resume"))
    assert f"resuming after step {saved}" in done.stderr
    assert_as_alone("w", steps=saved + 3, accumulate=6)


def test_ranks_with_different_data_do_not_start(train):
    data = dict(np.load("data.npz"))
    data["x"][ROWS - 1, 99] += 1
    np.savez("other.npz", **data)
    groups = (1, *train, "-o", "w.safetensors"), (1, *train, "-o", "w.safetensors", "--data", "other.npz")
    assert "ranks 0 and 1 have different data" in mpirun(*groups, succeeds=False).stderr
    assert not list(Path().glob("w.*"))


def test_buckets_leave_during_the_backward_pass(train):
    script = (
        "import tenon\nplan = tenon.Trainer('fit.tn', parallel='data').plan()\ntenon.distributed.rank() or print(plan)"
    )
    plan = mpirun((2, sys.executable, "-c", script)).stdout.partition("region 0")[2]
    assert plan.index("start all-reduce") < plan.rindex("packed_contract") < plan.index("finish all-reduce")


def test_the_plan_of_training_shares_the_batch_and_swaps_the_gradients(cli, train):
    speeds = "--compute-speed", 1, "--memory-speed", 20
    plan = "plan", *train[2:], "--train", "--ranks", 2, "--batch-size", 512, *speeds
    once, twice = (json.loads(cli(*plan, "--accumulate", parts, "--json").stdout) for parts in (2, 4))
    assert once["chosen"] == "data"
    assert "takes a data split" in once["splits"]["tensor"]["refusal"]
    numbers = 101 * 170 + 171 * 101 + 102 * 5 + 1
    for rounds, survey in enumerate((once, twice), 1):
        rank = survey["splits"]["data"]["ranks"][0]
        assert rank["sends"] == [{"to": 1, "bytes": 4 * numbers * rounds}]
        assert 2 * rank["flops"] == survey["one_rank"]["ranks"][0]["flops"]
    assert "start all-reduce" in cli(*plan, "--rank", 1).stdout


def test_ranks_do_not_train_a_graph_with_state(cli, train):
    stateful = "state seen: f32[] = zeros()\nseen := seen + sum(x)\nfirst = dropout(tanh(nn.linear(x, 170) + seen)"
    Path("fit.tn").write_text(PROGRAM.replace("first = dropout(tanh(nn.linear(x, 170))", stateful))
    assert "has the state 'seen'" in mpirun((2, *train, "-o", "w.safetensors"), succeeds=False).stderr


def test_training_takes_no_other_split(cli, train):
    assert "takes a data split" in cli.refusal(*train[1:], "-o", "w.safetensors", "--parallel", "tensor")


@pytest.mark.parametrize(("split", "ranks"), [("tensor", 2), ("pipeline", 3)])
def test_a_conversation_is_that_of_one_rank(cli, tmp_path, split, ranks):
    model = convert(save_model("qwen2", tmp_path / "model"), tmp_path / "model.gguf", "Q8_0")
    environment = os.environ | {"TENON_PYTHON": sys.executable}
    options = {"input": "the quick\n\nbrown fox\n", "env": environment}
    chat = "chat", model, "--max-tokens", 6, "--temperature", 0.7, "--seed", 1, "--threads", 1
    alone = cli(*chat, **options)
    together = mpirun((ranks, cli.path, *chat, "--parallel", split), **options)
    assert together.stdout == alone.stdout
    assert together.stderr.count("answer: ") == 2
