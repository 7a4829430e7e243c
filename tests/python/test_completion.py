"""Completion in bash, zsh and fish."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from cli_support import Command

# What is typed, and the line after Tab.
CASES = [
    ("tenon pl", "tenon plan"),
    ("tenon help comple", "tenon help completion"),
    ("tenon run mod", "tenon run model.onnx"),
    ("tenon run model.onnx --thr", "tenon run model.onnx --threads"),
    ("tenon run model.onnx --backend ref", "tenon run model.onnx --backend reference"),
    ("tenon run model.onnx --backend=ref", "tenon run model.onnx --backend=reference"),
    ("tenon run model.onnx -i x=arr", "tenon run model.onnx -i x=array.npy"),
    ("tenon emit --dim n=3 --no-cache ker", "tenon emit --dim n=3 --no-cache kernel"),
    ("tenon emit ir m", "tenon emit ir model.onnx"),
    ("tenon chat --quantize ter", "tenon chat --quantize ternary"),
]


@pytest.fixture
def environment(cli, build, tmp_path):
    Path("model.onnx").touch()
    Path("array.npy").touch()
    (tmp_path / "home").mkdir()
    return {"PATH": f"{build}:{os.environ['PATH']}", "HOME": str(tmp_path / "home"), "TERM": "dumb"}


def need(shell):
    if shutil.which(shell) is None:
        pytest.skip(f"{shell} is not installed")


def test_the_candidates_are_the_options_of_the_help(cli):
    def candidates(*words):
        return [line.split("\t")[0] for line in cli("__complete", *words).stdout.splitlines()]

    assert candidates("") == re.findall(r"^  (\w+) ", cli("--help").stdout, re.MULTILINE)
    for command in candidates(""):
        listed = re.findall(r"^  (-\S+)", cli(command, "--help").stdout, re.MULTILINE)
        assert candidates(command, "-") == ",".join(listed).split(",")
    assert candidates() == candidates("nothing", "-") == candidates("run", "--nothing=") == []
    assert candidates("run", "", "--plugin", "missing.so", "--precision", "") == ["f32", "bf16"]


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", 'eval "$(tenon completion bash)"'),
        ("zsh -f", 'bindkey -e; autoload compinit; compinit -uD; eval "$(tenon completion zsh)"'),
        ("zsh -f", "bindkey -e; tenon completion zsh > ~/_tenon; fpath+=~; autoload compinit; compinit -uD"),
    ],
)
def test_tab_on_a_terminal(environment, shell, setup):
    need(shell.split()[0])
    ours, theirs = pty.openpty()
    words = ["setsid", "--ctty", "--wait", *shell.split()]
    with subprocess.Popen(words, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)

        def type_line(text):
            """Waits for the next prompt, so that the shell's editor gets the keys."""
            os.write(ours, text.encode() + b"\n")
            shown = b""
            while b"ready>" not in shown.partition(b"\n")[2]:
                assert select.select([ours], [], [], 120)[0], shown
                shown += os.read(ours, 4096)

        try:
            type_line(f"{setup}; PS1=rea''dy'>'")
            for typed, _ in CASES:
                type_line(f"{typed}\t\x01echo >> ~/lines ")  # Ctrl-A goes to the start of the line.
        finally:
            process.kill()
            os.close(ours)
    assert Path("home/lines").read_text().splitlines() == [completed for _, completed in CASES]


def test_fish(environment):
    need("fish")
    asks = "".join(f"complete -C {shlex.quote(typed)}\n" for typed, _ in CASES)
    lines = Command("fish")("--no-config", "-c", f"tenon completion fish | source\n{asks}", env=environment).stdout
    assert [line.split("\t")[0] for line in lines.splitlines()] == [completed.split()[-1] for _, completed in CASES]
