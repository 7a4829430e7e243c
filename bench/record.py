"""The JSON file of a run: the machine, the versions, and each part's verdict, ratios and other figures."""

import dataclasses
import importlib.metadata
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench import llama_cpp
from bench.engines import ENGINES
from bench.part import DISTRIBUTED, EAGER, INDUCTOR, LLAMA_CPP, Machine, Outcome, Ratio

FORMAT = 1


@dataclass
class Record:
    """One run. `releases` says what Tenon and each peer were, and `outcomes` is keyed by the part's name."""

    machine: Machine
    releases: dict[str, str] = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def add(self, part: str, outcome: Outcome) -> None:
        """Notes a part's outcome, and the releases of its peers."""
        self.outcomes[part] = outcome
        self.releases |= {ratio.peer: release_of(ratio.peer) for ratio in outcome.ratios}


def release_of(peer: str) -> str:
    """The software behind a peer, with its installed version."""
    if peer == LLAMA_CPP:
        return f"llama.cpp of llama-cpp-python {llama_cpp.VERSION}"
    if peer in {EAGER, INDUCTOR, DISTRIBUTED}:
        return f"PyTorch {importlib.metadata.version('torch')}"
    module = next(engine.module for engine in ENGINES if engine.name == peer)
    return f"{peer} {importlib.metadata.version(module)}"


def as_json(record: Record) -> str:
    """The file's text. Times are in seconds and sizes in bytes."""
    parts = {
        name: {"passed": bool(outcome.passed), "ratios": [dataclasses.asdict(ratio) for ratio in outcome.ratios]}
        for name, outcome in record.outcomes.items()
    }
    head = {"format": FORMAT, "machine": dataclasses.asdict(record.machine), "releases": record.releases}
    figures = {key: value for outcome in record.outcomes.values() for key, value in outcome.figures.items()}
    return json.dumps({**head, "parts": parts, **figures}, indent=2) + "\n"


def ratio_from(saved: Mapping[str, str]) -> Ratio:
    """A saved ratio, which must be one that can be drawn."""
    ratio = Ratio(str(saved["case"]), str(saved["peer"]), float(saved["speed"]))
    if not 0 < ratio.speed < math.inf:
        raise ValueError(f"the speed of {ratio.case} is {ratio.speed}")
    return ratio


def read(path: Path) -> Record:
    """The verdicts and ratios in a file. Any other kind of file is a `ValueError` that names it."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] != FORMAT:
            raise ValueError(f"its format is {saved['format']}, not {FORMAT}")
        outcomes = {
            name: Outcome(part["passed"], [ratio_from(ratio) for ratio in part["ratios"]])
            for name, part in saved["parts"].items()
        }
        releases = {name: str(release) for name, release in saved["releases"].items()}
        return Record(Machine(**saved["machine"]), releases, outcomes)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a file that --json writes: {reason}") from None
