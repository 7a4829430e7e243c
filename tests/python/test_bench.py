"""The benchmark's table of parts, its JSON file and its chart. Nothing is timed: the parts here are stand-ins."""

import dataclasses
import json
import os
from pathlib import Path
from xml.etree import ElementTree

import onnxruntime
import pytest

from bench import __main__ as command
from bench import chart, record
from bench.cases import CASES
from bench.duel import Duel, measure_duels
from bench.part import LLAMA_CPP, Machine, Outcome, Ratio, Settings
from bench.parts import DEFAULT, NAMES, PARTS
from bench.record import Record
from bench.report import measure_rows
from bench.worker import WorkerError

SVG = "{http://www.w3.org/2000/svg}"
MACHINE = Machine("Some CPU", 2, 1e11, 1e10)
PEER = "ONNX Runtime"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stand_ins(monkeypatch):
    """The outcome, or the exception, of each part by its name. One that is not there passes."""
    outcomes = {}

    def stand_in(name):
        def measure(_):
            if isinstance(outcomes.get(name), BaseException):
                raise outcomes[name]
            return outcomes.get(name, Outcome(passed=True))

        return measure

    monkeypatch.setattr(command, "PARTS", [dataclasses.replace(part, measure=stand_in(part.name)) for part in PARTS])
    monkeypatch.setattr(command, "measure_machine", lambda _: MACHINE)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return outcomes


def run_of(speeds, *, part="models", passed=True, machine=MACHINE):
    ratios = [Ratio(case, PEER, speed) for case, speed in speeds.items()]
    return Record(machine, {"Tenon": "Tenon 9.9", PEER: "ONNX Runtime 8.8"}, {part: Outcome(passed, ratios)})


def drawn(*records):
    return ElementTree.fromstring(chart.draw(records, command.HEADINGS))


def texts(svg):
    return [text.text for text in svg.iter(f"{SVG}text")]


def saved_parts(path="run.json"):
    return json.loads(Path(path).read_text())["parts"]


def test_no_name_means_two_things():
    names = ["all", *(part.name for part in PARTS), *{case.model.name for case in CASES}]
    names += [case for part in PARTS for case in part.cases]
    assert sorted(names) == sorted(NAMES)
    assert NAMES["minilm"] == {"minilm-1x16", "minilm-1x128", "minilm-8x128"}
    assert NAMES["models"] | NAMES["expr"] | NAMES["programs"] == DEFAULT


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ([], ["models", "expr", "programs"]),
        (["all"], [part.name for part in PARTS]),
        (["torch-cold-bert", "mlp", "mpi-decode", "chat"], ["models", "chat", "torch-cold", "mpi"]),
    ],
)
def test_names_choose_parts(names, parts):
    assert command.main([*names, "--json", "run.json"]) == 0
    assert list(saved_parts()) == parts


def test_a_part_that_breaks_fails_alone(stand_ins, capsys):
    stand_ins["expr"] = RuntimeError("no vector code")
    assert command.main(["--json", "run.json"]) == 1
    assert [part["passed"] for part in saved_parts().values()] == [True, False, True]
    printed = capsys.readouterr()
    assert "Failed: expr" in printed.out
    assert "no vector code" in printed.err


def test_a_run_that_is_stopped_keeps_its_figures(stand_ins):
    stand_ins |= {"models": Outcome(True, [Ratio("mlp-1", PEER, 1.5)]), "expr": KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        command.main(["--json", "run.json"])
    assert saved_parts() == {"models": {"passed": True, "ratios": [{"case": "mlp-1", "peer": PEER, "speed": 1.5}]}}


def test_a_case_that_cannot_be_measured_fails_its_part():
    def row_of(case, _):
        if case is CASES[0]:
            raise WorkerError("it ended")
        return [case.name], Outcome(True, [Ratio(case.name, PEER, 2.0)])

    outcome = measure_rows("", ["case"], CASES[:2], row_of, Settings(DEFAULT, 2, 1, True, MACHINE))
    assert outcome == Outcome(False, [Ratio(CASES[1].name, PEER, 2.0)])


@pytest.mark.parametrize(("error", "passed"), [(1e-5, True), (1e-3, False), (float("nan"), False)])
def test_a_duel_is_judged_by_its_error(error, passed):
    def duel(case, _):
        return Duel(case.name, 1.0, 3.0, 1.0, 1.0, error, tolerance=1e-4)

    outcome = measure_duels(CASES, duel, Settings(NAMES["mlp"], 2, 1, True, MACHINE), title="", peer=PEER, key="duels")
    assert (outcome.passed, outcome.ratios) == (passed, [Ratio("mlp-1", PEER, 3.0)])


def test_saved_runs_give_the_chart_of_one_run(stand_ins):
    stand_ins["models"] = Outcome(True, [Ratio("mlp-1", PEER, 1.5)])
    stand_ins["chat"] = Outcome(True, [Ratio("small decoding", LLAMA_CPP, 0.9)])
    assert command.main(["mlp", "chat", "--chart", "whole.svg"]) == 0
    for name in ("mlp", "chat"):
        assert command.main([name, "--json", f"{name}.json"]) == 0
    assert command.main(["--from", "chat.json", "mlp.json", "--chart", "joined.svg"]) == 0
    assert Path("joined.svg").read_text() == Path("whole.svg").read_text()
    words = " ".join(texts(ElementTree.parse("joined.svg")))
    for wanted in ("mlp-1 1.50", "small decoding 0.90", "Some CPU, 2 threads", f"{PEER} {onnxruntime.__version__}"):
        assert wanted in words


def test_a_loss_is_as_long_as_the_same_win():
    svg = drawn(run_of({"win": 3.0, "loss": 1 / 3}))
    _legend, win, loss = ({key: float(box.get(key)) for key in ("x", "width")} for box in svg.iter(f"{SVG}rect"))
    (one,) = (float(text.get("x")) for text in svg.iter(f"{SVG}text") if text.text == "1x")
    assert win["width"] == loss["width"] > 50
    assert win["x"] == one == pytest.approx(loss["x"] + loss["width"], abs=0.11)


@pytest.mark.parametrize("speed", [0.001, 1.0, 1000.0])
def test_many_rows_and_far_speeds_stay_inside(speed):
    speeds = {f"case {number}": speed for number in range(16)}
    svg = drawn(*(run_of(speeds, part=part) for part in command.HEADINGS))
    boxes = list(svg.iter(f"{SVG}rect"))
    assert len(boxes) == 1 + 16 * len(command.HEADINGS)
    for box in boxes:
        assert 0 < float(box.get("x")) <= float(svg.get("width")) - float(box.get("width"))
        assert 0 < float(box.get("y")) <= float(svg.get("height")) - float(box.get("height"))


def test_text_stays_text():
    name = '</text><script>&"é'
    found = texts(drawn(run_of({name: 2.0, "a\0b": 2.0}, machine=dataclasses.replace(MACHINE, processor="<A&B>"))))
    assert {name, "a b", "<A&B>, 2 threads."} < set(found)


def test_a_later_run_replaces_a_case_and_its_failure():
    failed, mended = run_of({"mlp-1": 1.25}, passed=False), run_of({"mlp-1": 1.75})
    assert {"1.25", "ONNX models in f32 (a check FAILED)"} < set(texts(drawn(mended, failed)))
    assert texts(drawn(failed, mended)) == texts(drawn(mended))


def test_the_caption_says_which_parts_ran_on_which_machine():
    other = run_of({"gate": 2.0}, part="expr", machine=Machine("Other CPU", 1, 1e11, 1e10))
    assert texts(drawn(run_of({"mlp-1": 2.0}), other))[-3:] == [
        "Some CPU, 2 threads (ONNX models in f32).",
        "Other CPU, 1 thread (Formulas).",
        "Tenon 9.9, ONNX Runtime 8.8.",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ("", "run.json is not a file that --json writes"),
        ("[]", "run.json is not a file that --json writes"),
        ('{"cases": []}', "it has no 'format'"),
        ('{"format": 2}', "its format is 2, not 1"),
        (record.as_json(run_of({"mlp-1": 0.0})), "the speed of mlp-1 is 0.0"),
        (record.as_json(run_of({"bert": 2.0}, part="torch-cold")), "nothing to chart"),
    ],
    ids=range(7),
)
def test_a_file_that_gives_no_chart_leaves_the_old_one(content, message, capsys):
    if content is not None:
        Path("run.json").write_text(content)
    Path("old.svg").write_text("old")
    assert command.main(["--from", "run.json", "--chart", "old.svg"]) == 1
    assert message in capsys.readouterr().err
    assert Path("old.svg").read_text() == "old"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nothing", "is not among all, models"),
        ("--from a.json", "--from needs --chart"),
        ("mlp --from a.json --chart a.svg", "takes no names"),
        ("--chart absent/a.svg", "a folder that exists"),
    ],
)
def test_wrong_arguments_are_refused_before_measuring(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        command.parse_arguments(words.split())
    assert message in capsys.readouterr().err
