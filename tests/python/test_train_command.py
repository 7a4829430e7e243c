"""Whole courses of training: the command, its files, the same bits, resuming, bad data, and the built step."""

import csv
import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tenon

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

PROGRAM = """
import "std/nn" as nn

graph classify(x: f32[Batch, 40]) -> (logits: f32[Batch, 3]) {
    hidden = nn.linear(x, 96)
    norm = nn.batch_norm(hidden)
    logits = nn.linear(dropout(gelu(norm), 0.2), 3)
}

train classify {
    loss = cross_entropy(logits, label)
    optimizer = adamw(lr = 0.01)
    schedule = cosine(warmup = 3)
    clip = norm(1.0)
    epochs = 3
    batch_size = 64
}
"""
TRAIN = ("train", "model.tn", "--data", "data.npz")


@pytest.fixture
def data(cli):
    """300 rows, which are in data.npz beside model.tn."""
    Path("model.tn").write_text(PROGRAM)
    x = np.random.default_rng(0).normal(size=(300, 40))
    arrays = {"x": x, "label": x[:, :3].argmax(1).astype(np.int32)}
    np.savez("data.npz", **arrays)
    return arrays


def content(name):
    return Path(name).read_bytes()


def test_the_digits_reach_97_percent(cli):
    subprocess.run([sys.executable, EXAMPLES / "digits.py"], check=True)
    digits = dict(np.load("digits.npz"))
    held = np.random.default_rng(0).permutation(len(digits["label"])) % 5 == 0
    np.savez("seen.npz", **{name: array[~held] for name, array in digits.items()})
    cli("train", EXAMPLES / "digits.tn", "--data", "seen.npz", "-o", "digits.safetensors")
    logits = tenon.compile(EXAMPLES / "digits.tn", weights="digits.safetensors").run({"pixels": digits["pixels"][held]})
    assert (logits["logits"].argmax(1) == digits["label"][held]).mean() >= 0.97


def test_the_gpt_learns_a_text_and_writes_it(tmp_path):
    # Its length is a prime, so the windows start at every place in it.
    line = "the quick brown fox jumps over a lazy dog. "
    (tmp_path / "book.txt").write_text(line * 40)
    sizes = ["--context", "16", "--set", "width=32", "--set", "depth=1", "--set", "drop=0.05"]
    command = [sys.executable, EXAMPLES / "gpt.py", "book.txt", *sizes, "--steps", "600", "--temperature", "0"]
    done = subprocess.run(
        [*command, "--prompt", "the quick", "--length", "60"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == (line * 2)[:69] + "\n"


def test_the_files_and_the_report(cli, data):
    done = cli(*TRAIN, "-o", "out.safetensors", "--validation", "0.2", "--epochs", 4, "--lr", 0.02)
    assert done.stdout == "wrote out.safetensors after step 16\n"
    with Path("out.loss.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["epoch"]) for row in rows] == [1 + step // 4 for step in range(16)]
    assert float(rows[2]["lr"]) == 0.02
    assert [row["step"] for row in rows if row["validation_loss"]] == ["4", "8", "12", "16"]
    assert done.stderr.endswith(f"accuracy {100 * float(rows[-1]['validation_accuracy']):.2f}%\n")
    assert {"training", "validation"} <= {part.text for part in ElementTree.parse("out.loss.svg").iter()}

    result = tenon.train("model.tn", data, validation=0.2, epochs=4, lr=0.02, verbose=False)
    assert result.losses == [np.float32(row["loss"]) for row in rows]
    assert list(result.validation) == [4, 8, 12, 16]
    np.testing.assert_equal(load_file("out.safetensors"), result.weights)
    cli("run", "model.tn", "--weights", "out.checkpoint.safetensors")


def test_an_epoch_sees_each_row_once_in_an_order_of_its_own(tmp_path):
    (tmp_path / "sum.tn").write_text("""
        graph total(x: f64[Batch]) -> (y) {
            param zero: f64[] = 0
            y = x + zero
        }
        train total { loss = sum(y), optimizer = sgd(lr = 0), batch_size = 8, epochs = 2 }""")

    def batches(**options):
        result = tenon.train(tmp_path / "sum.tn", {"x": 2.0 ** np.arange(20)}, verbose=False, **options)
        return [int(loss) for loss in result.losses], [int(held.loss) for held in result.validation.values()]

    seen, _ = batches()
    assert [batch.bit_count() for batch in seen] == [8, 8, 4] * 2
    assert sum(seen[:3]) == sum(seen[3:]) == 2**20 - 1
    assert len({*seen, *batches(seed=1)[0]}) == 12
    seen, held = batches(validation=0.2)
    assert held[0].bit_count() == 4
    assert sum(seen[:2]) + held[0] == sum(seen[2:]) + held[1] == 2**20 - 1


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("accumulate", [1, 2])
def test_the_same_bits_on_one_and_two_threads(cli, accumulate):
    for threads in (1, 2):
        cli(
            *TRAIN,
            "-o",
            f"{threads}.safetensors",
            "--threads",
            threads,
            "--accumulate",
            accumulate,
            "--batch-size",
            250,
        )
    assert content("1.checkpoint.safetensors") == content("2.checkpoint.safetensors")


def interrupted(cli, arguments, number, pause):
    """Sends a signal a while after the first epoch that a run of the command has ended."""
    with subprocess.Popen(
        [cli.path, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        next((line for line in process.stderr if line.startswith("epoch")), None)
        time.sleep(pause)
        process.send_signal(number)
        return process.stderr.read(), process.wait()


@pytest.mark.usefixtures("data")
def test_killed_and_resumed_it_ends_with_the_same_bits(cli):
    course = (*TRAIN, "--epochs", 250, "--validation", 0.1)
    cli(*course, "-o", "alone.safetensors")
    again = (*course, "-o", "killed.safetensors", "--resume")
    for pause in (0, 0.002, 0.005, 0.011):
        assert interrupted(cli, (*again, "--checkpoint-every", 1), signal.SIGKILL, pause)[1] == -signal.SIGKILL
    said, status = interrupted(cli, (*again, "--checkpoint-every", 1), signal.SIGINT, 0)
    assert status == -signal.SIGINT
    assert not Path("killed.safetensors").exists()
    step = re.search(r"stopped after step (\d+)", said)[1]
    assert cli(*again, "--threads", 1).stderr.startswith(f"resuming after step {step} of 1250\n")
    for ending in ("safetensors", "checkpoint.safetensors", "loss.csv"):
        assert content(f"killed.{ending}") == content(f"alone.{ending}")


def test_resuming_checks_the_checkpoint(cli, data):
    train = (*TRAIN, "-o", "out.safetensors")
    cli(*train)
    assert "its seed was 0, but is now 1" in cli.refusal(*train, "--resume", "--seed", 1)
    assert "another model or optimizer" in cli.refusal(*train, "--resume", "--optimizer", "rmsprop")
    assert "it is at step 15, but training ends at step 5" in cli.refusal(*train, "--resume", "--epochs", 1)
    assert "steps changes from 15 to 20" in cli(*train, "--resume", "--epochs", 4, "--accumulate", 2).stderr
    saved = load_file("out.checkpoint.safetensors")
    assert not [name for name in saved if name.startswith("sum/")]
    save_file({**saved, "train/version": np.array(2)}, "later.safetensors")
    assert "it has version 2" in cli.refusal(*train, "--resume", "--checkpoint", "later.safetensors")
    save_file({**saved, "blocks.4.gain": np.ones(3)}, "deeper.safetensors")
    assert "'blocks.4.gain' to spare" in cli.refusal(*train, "--resume", "--checkpoint", "deeper.safetensors")
    Path("short.safetensors").write_bytes(content("out.checkpoint.safetensors")[:-9])
    assert "short.safetensors" in cli.refusal(*train, "--resume", "--checkpoint", "short.safetensors")
    np.savez("data.npz", x=data["x"] + 1, label=data["label"])
    assert "its data was" in cli.refusal(*train, "--resume")
    before = content("out.checkpoint.safetensors")
    cli(*train)
    assert content("out.checkpoint.safetensors.old") == before


def test_a_trainer_goes_back_to_a_snapshot_or_a_checkpoint(data):
    result = tenon.train("model.tn", data, "out.npz", verbose=False)
    trainer = tenon.Trainer("model.tn", steps=30)
    trainer.restore("out.checkpoint.safetensors")
    assert trainer.steps == 15
    np.testing.assert_equal(trainer.weights(), result.weights)
    snapshot = trainer.snapshot()
    losses = [trainer.step(data) for _ in range(3)]
    with pytest.raises(tenon.Error, match="cannot restore the snapshot: it lacks"):
        trainer.restore(result.weights)
    trainer.restore(snapshot)
    assert [trainer.step(data) for _ in range(3)] == losses


def changed(array, row, value):
    array = array.astype(type(value))
    array[row] = value
    return array


def test_bad_data_is_refused_with_the_array_and_the_row(cli, data):
    x, label = data["x"], data["label"]
    for arrays, message in [
        ({"x": x, "labels": label}, "no array 'label', which must be i64[Batch]; it has 'x', 'labels'"),
        ({"x": x, "label": label[:290]}, "'label' has 290 rows, but 'x' has 300 rows, so row 290 has no partner"),
        ({"x": x[:, :39], "label": label}, "the array 'x' must be f32[Batch, 40], but is f64[300, 39]"),
        ({"x": x, "label": changed(label, 217, 3)}, "row 217 of 'label' holds 3, but must be from 0 to 2"),
        ({"x": x, "label": changed(label, 5, -1)}, "row 5 of 'label' holds -1"),
        ({"x": x, "label": changed(label, 9, 0.5)}, "row 9 of 'label' holds 0.5"),
        ({"x": x[:0], "label": label[:0]}, "the array 'x' has no rows"),
    ]:
        np.savez("data.npz", **arrays)
        assert message in cli.refusal(*TRAIN, "-o", "out.safetensors")
    assert sorted(path.name for path in Path().iterdir()) == ["data.npz", "model.tn"]
    assert "cannot write there" in cli.refusal(*TRAIN, "-o", "data.npz", status=2)


@pytest.mark.usefixtures("data")
def test_options_that_would_fail_late_are_refused_first(cli):
    train = (*TRAIN, "-o", "out.safetensors")
    assert "last batch has only 44 rows" in cli.refusal(*train, "--dim", "Batch=64")
    assert "needs a file of its own" in cli.refusal(*train, "--checkpoint", "./out.loss.csv")
    cli(*train, "--dim", "Batch=50", "--batch-size", 50)


def test_data_as_users_save_it(data):
    wanted = tenon.train("model.tn", data, verbose=False).weights
    np.savez_compressed("other.npz", x=np.asfortranarray(data["x"]), label=data["label"][:, None] * 1.0, unused=[1])
    np.testing.assert_equal(tenon.train("model.tn", "other.npz", verbose=False).weights, wanted)


def test_a_failure_in_a_step_names_the_row(tmp_path):
    (tmp_path / "table.tn").write_text("""
        graph look(ids: i64[Batch, 2]) -> (y) {
            param table: f32[5, 2] = zeros()
            y = embedding(ids[:, 0], table)
        }
        train look { loss = mean(y) }""")
    with pytest.raises(tenon.Error, match="step 1 failed on row 2 of the data"):
        tenon.train(tmp_path / "table.tn", {"ids": [[0, 9], [4, 9], [5, 0], [1, 1]]})


def test_a_nan_loss_stops_and_keeps_the_last_good_checkpoint(cli, data):
    np.savez("data.npz", x=changed(data["x"], 123, np.nan), label=data["label"])
    said = cli.refusal(*TRAIN, "-o", "out.safetensors", "--batch-size", 4, "--checkpoint-every", 1)
    step = int(re.search(r"the loss is NaN at step (\d+), in epoch 1; row 123 of 'x' holds nan", said)[1])
    assert f"keeps the state after step {step - 1}" in said
    saved = load_file("out.checkpoint.safetensors")
    assert saved["train/step"] == step - 1
    assert all(np.isfinite(array).all() for array in saved.values())
    assert not Path("out.safetensors").exists()


def test_weights_that_a_step_has_spoilt_are_not_saved(cli):
    Path("model.tn").write_text("""
        graph root(x: f32[Batch]) -> (y) {
            param w: f32[] = 1
            y = x * sqrt(w)
        }
        train root { loss = mean(y), optimizer = sgd(lr = 2) }""")
    np.savez("data.npz", x=np.ones(4))
    assert "'w' is NaN or infinite after step 2" in cli.refusal(*TRAIN, "-o", "w.npz", "--checkpoint-every", 1)
    assert load_file("w.checkpoint.safetensors")["w"] == 0


@pytest.mark.usefixtures("data")
def test_a_terminal_shows_a_bar(cli):
    reader, writer = pty.openpty()
    command = [cli.path, *TRAIN, "-o", "out.safetensors", "--epochs", "1000000"]
    with subprocess.Popen(command, stderr=writer, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(writer)
        try:
            shown = b""
            while not re.search(rb"\[\.{24}\] step \d+/5000000  loss", shown):
                shown = shown[-100:] + os.read(reader, 4096)
        finally:
            process.kill()
            os.close(reader)


@pytest.mark.usefixtures("data")
def test_the_plan_shows_the_step(cli):
    assert "optimizers.tn" in cli("plan", "model.tn", "--train", "--json").stdout
    assert "sum/" not in cli("emit", "ir", "model.tn", "--train").stdout
    assert "sum/hidden.weight" in cli("emit", "ir", "model.tn", "--train", "--accumulate", 2).stdout
    assert "need --train" in cli.refusal("plan", "model.tn", "--lr", 1, status=2)


def test_the_plan_shows_what_frozen_saves(cli):
    def plan(word):
        Path("model.tn").write_text(f"""
            graph fit(x: f32[Batch, 64]) -> (y) {{
                {word} param body: f32[64, 32] = normal()
                param head: f32[32, 16] = normal()
                y = tanh(x @ body) @ head
            }}
            train fit {{ loss = mse_loss(y, target) }}""")
        return json.loads(cli("plan", "model.tn", "--train", "--json", "--dim", "Batch=8").stdout)

    free, frozen = plan(""), plan("frozen")
    assert free["flops"] - frozen["flops"] == 2 * 8 * (64 * 32 + 32 * 16)
    assert frozen["weight_bytes"] >= 4 * 64 * 32 > free["weight_bytes"]


@pytest.mark.usefixtures("plain_build")
def test_a_built_step_trains_with_the_same_bits(cli, data):
    cli("build", "model.tn", "--train", "--steps", 20, "-o", "libstep.so", "--target", "x86-64-v3")
    built, trainer = tenon.compile("libstep.so"), tenon.Trainer("model.tn", steps=20)
    start = trainer.weights()
    first = built.state()
    with pytest.raises(tenon.Error):
        built.run({**data, "label": changed(data["label"], 299, 3)})
    np.testing.assert_equal(built.state(), first)
    losses = [trainer.step(data) for _ in range(3)]
    assert [built.run(data)["loss"] for _ in range(3)] == losses
    np.testing.assert_equal({name: built.state()[name] for name in start}, trainer.weights())

    cli("build", "model.tn", "--live-weights", "-o", "libuse.so", "--target", "x86-64-v3")
    live = tenon.compile("libuse.so")
    np.testing.assert_equal(live.state(), start)
    for name in start:
        live.set_state(name, built.state()[name])
    trainer.save("weights.npz")
    wanted = tenon.compile("model.tn", weights="weights.npz").run({"x": data["x"]})["logits"]
    np.testing.assert_allclose(live.run({"x": data["x"]})["logits"], wanted, atol=1e-5)

    built.reset()
    assert built.run(data)["loss"] == losses[0]
    built.set_state("logits.bias", np.array([0, 0, 100], np.float32))
    assert built.run(data)["loss"] > 50
    with pytest.raises(tenon.Error, match=r"must be f32\[3\], but is f32\[2\]"):
        built.set_state("logits.bias", np.zeros(2, np.float32))


@pytest.mark.usefixtures("plain_build")
def test_training_from_c(cli):
    cli("build", EXAMPLES / "on_device" / "line.tn", "--train", "-o", "libline.a")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-I."]
    subprocess.run(["cc", *flags, EXAMPLES / "on_device" / "main.c", "libline.a", "-lm", "-pthread"], check=True)
    assert subprocess.run(["./a.out"], capture_output=True, text=True, check=True).stdout == "y = 3.00 x + 1.00\n"
