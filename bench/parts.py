"""The table of parts, and the names that choose among their cases."""

from collections.abc import Iterable

from bench import backends, chat, formulas, language, library, load, models, mpi, narrow, pytorch, startup, training
from bench.cases import CASES
from bench.measure import Named
from bench.part import Part
from bench.programs import jobs, race


def names_of(subjects: Iterable[Named], prefix: str = "") -> list[str]:
    """The names of a part's cases."""
    return [prefix + subject.name for subject in subjects]


PARTS = (
    Part("models", models.measure, names_of(CASES), "ONNX models in f32", is_default=True),
    Part("expr", formulas.measure, names_of(formulas.FORMULAS), "Formulas", is_default=True),
    Part("programs", race.measure, names_of(jobs.PROGRAMS), "Whole programs, on their own threads", is_default=True),
    Part("narrow", narrow.measure, heading="ONNX models in 8 bits and bf16"),
    Part("chat", chat.measure_speed, heading="Language models"),
    Part("perplexity", chat.measure_perplexity),
    Part("train", training.measure, names_of(training.JOBS), "A step of training"),
    Part("torch", pytorch.measure_speed, names_of(pytorch.NETWORKS, "torch-"), "Through torch.compile"),
    Part("torch-cold", pytorch.measure_cold, names_of(pytorch.NETWORKS, "torch-cold-")),
    Part("language", language.measure),
    Part("startup", startup.measure),
    Part("library", library.measure),
    Part("mpi", mpi.measure, list(mpi.CASES)),
    Part("load", load.measure),
    Part("backends", backends.measure),
)

# The names that stand for several cases, or for a part without any.
GROUPS = {"all": frozenset(name for part in PARTS for name in part.names)}
GROUPS |= {part.name: part.names for part in PARTS}
GROUPS |= {case.model.name: frozenset(each.name for each in CASES if each.model is case.model) for case in CASES}
NAMES = GROUPS | {case: frozenset([case]) for part in PARTS for case in part.cases}
DEFAULT = frozenset(name for part in PARTS if part.is_default for name in part.names)
