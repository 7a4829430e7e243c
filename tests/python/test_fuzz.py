"""A seeded slice of `./dev fuzz`, without sanitizers."""

import re
import resource
import subprocess

import pytest

from tools.fuzz.corpus import CORPORA, write_corpus

CHANGES = {"language": 4000, "onnx": 15000, "cache": 3000}


def limit():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))


def counts(*command, **options):
    """The numbers that a program prints, which must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode == 0, f"{result.stderr}\nThe input is in {options['cwd']}."
    return [int(number) for number in re.findall(r"\d+", result.stdout)]


@pytest.mark.parametrize("parser", CORPORA)
def test_changed_input_is_read_or_refused(parser, plain_build, tmp_path):
    write_corpus(parser, tmp_path / "corpus")
    command = [plain_build / "tests/fuzz/fuzz_parsers", parser, "corpus", str(CHANGES.get(parser, 5000))]
    good_files, files, good_changes, changes = counts(*command, cwd=tmp_path, preexec_fn=limit)
    # Input that is refused at the door tests nothing.
    assert good_files > files / 4
    assert 0 < good_changes < changes


def test_random_graphs_and_their_gradients_are_right(build, tmp_path):
    graphs, gradients, slopes, faults = counts(build / "tests/fuzz/fuzz_graphs", "0", "40", cwd=tmp_path)
    assert (graphs, faults) == (40, 0)
    assert min(gradients, slopes) > 30
