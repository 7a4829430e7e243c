"""Hot shapes get kernels of their own without changing a bit, and a model's executables share their weights."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon
from graphs import feeds_for, model_of, noise

# With a free last size each row takes a whole vector. With a last size of 1 the rows join, which is many times as fast.
ROWS = model_of("(float[a, b] x, float[b] z) => (float[a, b] y) { s = Add(x, z)  y = Tanh(s) }")
FEEDS = {"x": noise(20_000, 1), "z": noise(1)}


def run_until(model, is_done, seconds=60):
    expected = model.run(FEEDS)["y"].tobytes()
    end = time.monotonic() + seconds
    while not is_done() and time.monotonic() < end:
        assert model.run(FEEDS)["y"].tobytes() == expected


def test_a_hot_shape_gets_a_faster_kernel_with_the_same_bits():
    model = tenon.compile(ROWS, threads=1, no_cache=True)
    plain = tenon.compile(ROWS, threads=1, disable_pass="specialize")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: run_until(each, lambda: model.stats.specialized), [model, model, plain]))
    run_until(plain, lambda: False, seconds=0.7)
    assert (model.stats.specialized, model.stats.compiled, plain.stats.specialized) == (1, 1, 0)
    for feeds in FEEDS, feeds_for(model, a=20_000, b=2), feeds_for(model, a=0, b=1):
        assert model.run(feeds)["y"].tobytes() == plain.run(feeds)["y"].tobytes()
    for wrong in {"z": noise(2)}, {"x": noise(20_000)}:
        with pytest.raises(tenon.Error, match="must be"):
            model.run(FEEDS | wrong)


def test_a_trial_writes_state_once(tmp_path):
    (tmp_path / "count.tn").write_text("""graph count(x: f32[A, B], z: f32[B]) -> (y, runs) {
        state runs: i64[] = zeros()
        runs := runs + 1
        y = tanh(x + z)
    }""")
    model = tenon.compile(tmp_path / "count.tn", threads=1)
    runs, end = 0, time.monotonic() + 60
    while not model.stats.specialized and time.monotonic() < end:
        runs += 1
        assert model.run(FEEDS)["runs"] == runs
    assert model.stats.specialized


WHILE_COMPILING = """
import os, sys, tenon
from graphs import feeds_for
from test_fusion import encoder

source = encoder(1)
model = tenon.compile(source, threads=1, no_cache=True)
feeds = feeds_for(model, batch=1, length=5)
expected = model.run(feeds)["x1"].tobytes()
threads = len(os.listdir("/proc/self/task"))
while len(os.listdir("/proc/self/task")) == threads:
    for _ in range(20):
        model.run(feeds)
if sys.argv[1] == "destroy":
    del model
    while len(os.listdir("/proc/self/task")) > threads:
        os.sched_yield()
if sys.argv[1] == "fork":
    if os.fork() != 0:
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    assert tenon.expr("x + 1", [1.0], no_cache=True) == 2
    assert all(model.run(feeds)["x1"].tobytes() == expected for _ in range(200))
"""


@pytest.mark.parametrize("event", ["exit", "destroy", "fork"])
def test_the_background_can_be_interrupted(event):
    subprocess.run([sys.executable, "-c", WHILE_COMPILING, event], cwd=Path(__file__).parent, timeout=120, check=True)


def resident_bytes():
    return int(re.findall(r"RssAnon:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


@pytest.mark.usefixtures("plain_build")
def test_executables_share_the_weights_that_they_have_in_common():
    text = """(float[a, 2048] x, float[b, 2048] z) => (float[c, 2048] y) {
        s = Add(x, z)  h = MatMul(s, first)  y = MatMul(h, second) }"""
    first = noise(2048, 2048) / 45
    # The two differ only at the end.
    second = np.concatenate([first[:-1], -first[-1:]])
    source = model_of(text, first=first, second=second)
    model = tenon.compile(source)
    model.run(feeds_for(model, a=2, b=2))
    before = resident_bytes()
    feeds = feeds_for(model, a=2, b=1)
    result = model.run(feeds)["y"]
    assert resident_bytes() - before < first.nbytes / 2
    np.testing.assert_allclose(result, (feeds["x"] + feeds["z"]) @ first @ second, atol=1e-3)
