"""The promises of docs/compatibility.md: no public name goes away, and what a release stored still opens."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import public_names
from manual import ROOT

RELEASED = ROOT / "tests" / "released"
NAMES = RELEASED / "names.txt"
RUNS = {
    f"{listing.parent.name}-{line.split()[0]}": (listing.parent, *line.split())
    for listing in RELEASED.glob("*/runs.txt")
    for line in listing.read_text().splitlines()
}


def pinned_names():
    """Each line of the list is a kind of name, the name, a colon and its words."""
    lines = (line.partition(":") for line in NAMES.read_text().splitlines())
    return {name: words.split() for name, _, words in lines}


@pytest.mark.parametrize("kind", ["command_line", "python", "language", "c"])
def test_no_name_has_gone(cli, kind):
    present = {f"{kind} {name}": words for name, words in getattr(public_names, kind)(cli)}
    pinned = pinned_names()
    if "TENON_UPDATE" in os.environ:
        pinned |= {name: list(dict.fromkeys([*pinned.get(name, []), *words])) for name, words in present.items()}
        NAMES.write_text("".join(" ".join([f"{name}:", *pinned[name]]) + "\n" for name in sorted(pinned)))
    promised = {name: set(words) for name, words in pinned.items() if name.startswith(f"{kind} ")}
    assert promised
    assert promised.keys() - present.keys() == set()
    assert {name: gone for name, words in promised.items() if (gone := words - set(present[name]))} == {}


@pytest.mark.parametrize("run", RUNS)
def test_a_released_file_gives_what_it_gave(cli, tmp_path, run):
    folder, name, *model = RUNS[run]
    cli("run", *model, "-i", "data.npz", "-o", tmp_path / "y.npy", cwd=folder)
    np.testing.assert_allclose(np.load("y.npy"), np.load(folder / "results" / f"{name}.npy"), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("*/")), ids=lambda folder: folder.name)
def test_a_released_checkpoint_resumes(cli, folder):
    shutil.copy(folder / "half.checkpoint.safetensors", "on.checkpoint.safetensors")
    options = ["--graph", "classify", "--data", folder / "data.npz", "--validation", 0.25, "--epochs", 4]
    progress = cli("train", folder / "model.tn", *options, "--resume", "-o", "on.npz").stderr
    assert "epoch 2/4" not in progress
    assert "epoch 3/4" in progress
    resumed, whole = np.load("on.npz"), np.load(folder / "whole.npz")
    assert resumed.files == whole.files
    for name in whole.files:
        np.testing.assert_allclose(resumed[name], whole[name], rtol=1e-4, atol=1e-5)
    assert len(Path("on.loss.csv").read_text().splitlines()) == 1 + 8
