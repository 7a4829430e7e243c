"""The table of operator cases and the random graphs, through PyTorch and Triton scripts."""

import os
import subprocess
import sys

import pytest

script_runner = pytest.importorskip("script_runner")


@pytest.fixture
def judge(build, tmp_path):
    """Asserts that nothing fails, and gives the number of cases."""

    def run(backend, *choice):
        command = [build / "tests" / "script_cases", backend, tmp_path, *map(str, choice)]
        if backend == "torch":
            verdicts = script_runner.judge(*command)
        else:
            # Triton decides whether to interpret as it is imported, so it needs a process of its own.
            pytest.importorskip("triton")
            environment = {**os.environ, "TRITON_INTERPRET": "1"}
            runner = [sys.executable, script_runner.__file__, *command]
            verdicts = subprocess.check_output(runner, env=environment, text=True).splitlines()
        assert "\n".join(line for line in verdicts if not line.startswith("passed")) == ""
        return len(verdicts)

    return run


@pytest.mark.parametrize("backend", ["torch", "triton"])
def test_the_table_of_operator_cases(judge, backend):
    assert judge(backend, "table", 24) >= 600


@pytest.mark.parametrize(("backend", "count"), [("torch", 20), ("triton", 4)])
def test_random_graphs(judge, backend, count):
    assert judge(backend, "random", 0, count) == count
