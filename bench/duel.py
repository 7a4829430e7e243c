"""Tenon against one peer, in the time of a job and the time to start: what formulas and programs have in common."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.measure import Subject, measure_each
from bench.part import Outcome, Ratio, Settings
from bench.report import table


@dataclass(frozen=True)
class Duel:
    """The figures of one case. The error is that of Tenon's answers against the peer's."""

    name: str
    seconds: float
    peer_seconds: float
    start_seconds: float
    peer_start_seconds: float
    error: float
    tolerance: float

    @property
    def speed(self) -> float:
        """Tenon's over the peer's."""
        return self.peer_seconds / self.seconds

    @property
    def passed(self) -> bool:
        """Whether the answers agree."""
        return self.error <= self.tolerance

    def row(self) -> list[str]:
        """Its cells in the table."""
        times = f"{self.seconds * 1e3:.2f} ms", f"{self.peer_seconds * 1e3:.2f} ms", f"{self.speed:.2f}x"
        starts = f"{self.start_seconds:.3f} s", f"{self.peer_start_seconds:.3f} s"
        checks = f"{self.error:.1e}", "passed" if self.passed else f"differs by over {self.tolerance:.0e}"
        return [self.name, *times, *starts, f"{self.start_seconds / self.peer_start_seconds:.3g}", *checks]


def measure_duels(
    subjects: Sequence[Subject],
    measure_one: Callable[[Subject, Settings], Duel],
    settings: Settings,
    *,
    title: str,
    peer: str,
    key: str,
) -> Outcome:
    """Prints the table for the chosen subjects, whose figures go under `key` in the JSON file."""
    chosen = [subject for subject in subjects if subject.name in settings.names]
    duels = measure_each(chosen, measure_one, settings)
    header = ["case", "Tenon", peer, "speed-up", "Tenon's start", f"{peer}'s", "ratio", "difference", "checks"]
    print(table(title, header, [duel.row() for duel in duels]), end="")
    return Outcome(
        passed=len(duels) == len(chosen) and all(duel.passed for duel in duels),
        ratios=[Ratio(duel.name, peer, duel.speed) for duel in duels],
        figures={key: [dataclasses.asdict(duel) for duel in duels]},
    )
