"""The shape that every part of the benchmark has: what it is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

# The peers that are not among `engines.ENGINES`.
EAGER, INDUCTOR, DISTRIBUTED, LLAMA_CPP = "eager PyTorch", "Inductor", "DistributedDataParallel", "llama.cpp"


@dataclass(frozen=True)
class Machine:
    """Where the figures were taken, and what it can do on those threads."""

    processor: str
    threads: int
    flops_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class Settings:
    """The names of the cases to measure, and how to do it."""

    names: frozenset[str]
    threads: int
    rounds: int
    speed_only: bool
    machine: Machine


@dataclass(frozen=True)
class Ratio:
    """How many times as fast as a peer Tenon is on one case."""

    case: str
    peer: str
    speed: float


@dataclass(frozen=True)
class Outcome:
    """Whether every check of a part passed, its ratios, and any other figures for the JSON file."""

    passed: bool
    ratios: Sequence[Ratio] = ()
    figures: Mapping[str, object] = field(default_factory=dict)


def combined(outcomes: Sequence[Outcome]) -> Outcome:
    """The verdicts and ratios of several cases as one."""
    return Outcome(all(each.passed for each in outcomes), [ratio for each in outcomes for ratio in each.ratios])


@dataclass(frozen=True)
class Part:
    """A part, whose `measure` gets what files it lacks and prints its tables."""

    name: str
    measure: Callable[[Settings], Outcome]
    cases: Sequence[str] = ()  # Those that can be chosen one by one.
    heading: str = ""  # In the chart, which leaves out a part without one.
    is_default: bool = False

    @property
    def names(self) -> frozenset[str]:
        """The names in `Settings` that it answers to."""
        return frozenset(self.cases or [self.name])
