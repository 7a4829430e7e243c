"""Training a program by its `train` block."""

import dataclasses
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Unpack

from tenon import _core
from tenon._core import Error, Stats
from tenon._keywords import _core_options, _count, _Path, _SharedOptions

if TYPE_CHECKING:
    import numpy.typing as npt

Data: TypeAlias = "_Path | Mapping[str, npt.ArrayLike | _core._SupportsDLPack]"
Weights: TypeAlias = "dict[str, npt.NDArray[Any]]"


class TrainOptions(_SharedOptions, total=False):
    """Those from `loss` to `accumulate` override the `train` block, in its spelling. The rest are as for `compile`."""

    loss: str
    optimizer: str
    schedule: str
    clip: str
    lr: float
    epochs: int
    batch_size: int
    accumulate: int
    parallel: str


class Evaluation(NamedTuple):
    """How well the weights do on some rows. Only a classifier has an accuracy."""

    loss: float
    accuracy: float | None


@dataclasses.dataclass(frozen=True)
class Training:
    """What `train` has made and measured."""

    weights: Weights = dataclasses.field(repr=False)
    losses: list[float] = dataclasses.field(repr=False)
    rates: list[float] = dataclasses.field(repr=False)
    validation: dict[int, Evaluation]
    """After each epoch, by the number of steps so far."""


class Trainer:
    """A compiled step of training, for a loop of your own."""

    def __init__(
        self, model: _Path, *, steps: int | None = None, sample: "Data | None" = None, **options: Unpack[TrainOptions]
    ) -> None:
        """Compiles the step once, for every size of batch.

        Args:
            model: The path of a source file with a `train` block.
            steps: How many steps the schedule spreads over, if it needs to know.
            sample: A batch, if only the data can tell the type of an array that the loss reads.
            options: See `TrainOptions`.
        """
        arrays = None if sample is None else _arrays(sample)
        self._trainer = _core.Trainer(_subject(model, options), arrays, _positive("steps", steps))

    def step(self, batch: Data) -> float:
        """Learns from one batch, and gives its loss from before the step."""
        return self._trainer.step(_arrays(batch))

    def evaluate(self, data: Data) -> Evaluation:
        """The mean loss and the accuracy, without dropout and with the running statistics."""
        return Evaluation(*self._trainer.evaluate(_arrays(data)))

    def weights(self) -> Weights:
        """A copy of each parameter, by name."""
        return self._trainer.weights()

    def snapshot(self) -> Weights:
        """A copy of all that the next step depends on: the parameters, the optimiser's state and the count of steps."""
        return self._trainer.snapshot()

    def restore(self, snapshot: Data) -> None:
        """Goes back to a snapshot, a file of one, or a checkpoint. One that does not fit changes nothing."""
        try:
            self._trainer.restore(_arrays(snapshot))
        except Error as error:
            raise Error(f"cannot restore the snapshot: {error}") from None

    def save(self, path: _Path) -> None:
        """Writes the parameters to a safetensors or npz file."""
        self._trainer.save(os.fsencode(path))

    def plan(self) -> str:
        """What the step was compiled into."""
        return self._trainer.plan()

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._trainer.steps

    @property
    def stats(self) -> Stats:
        """What compiling the step has cost."""
        return self._trainer.stats


def train(
    model: _Path,
    data: Data,
    output: _Path | None = None,
    *,
    steps: int | None = None,
    validation: "float | Data" = 0.0,
    checkpoint: _Path | None = None,
    checkpoint_every: int | None = None,
    resume: bool = False,
    verbose: bool = True,
    **options: Unpack[TrainOptions],
) -> Training:
    """Trains a program as `tenon train` does. Ctrl-C saves a checkpoint before it raises `KeyboardInterrupt`.

    Args:
        model: The path of a source file with a `train` block.
        data: Arrays by name, or the path of an npz or safetensors file of them.
        output: The file of weights. The curve and the checkpoint go beside it.
        steps: Steps in all, instead of epochs.
        validation: The share of the rows to hold out, or other data.
        checkpoint: Another place for the checkpoint.
        checkpoint_every: Steps between checkpoints. By default, an epoch or five minutes.
        resume: Goes on from the checkpoint, if there is one.
        verbose: Writes a line for each epoch to `sys.stderr`, and shows a progress bar on a terminal.
        options: See `TrainOptions`.

    Raises:
        Error: The program, the data or an option is wrong, or the loss has become NaN.
    """
    if isinstance(validation, str | os.PathLike | Mapping):
        share, held_out = 0.0, _arrays(validation)
    else:
        share, held_out = float(validation), None
    for written in (output, checkpoint):
        if written is not None and any(_is_same_file(written, read) for read in (model, data, validation)):
            raise Error(f"training reads {os.fsdecode(written)}, so it cannot write there")
    course = _core.CourseOptions(
        os.fsencode(output or ""),
        os.fsencode(checkpoint or ""),
        _positive("checkpoint_every", checkpoint_every),
        bool(resume),
        _positive("steps", steps),
        share,
    )
    weights, results, evaluations = _core.train(_subject(model, options), _arrays(data), held_out, course, verbose)
    return Training(
        weights,
        [loss for loss, _ in results],
        [rate for _, rate in results],
        {step: Evaluation(*pair) for step, pair in evaluations.items()},
    )


def _subject(model: _Path, given: TrainOptions) -> _core.Subject:
    options, program = _core_options("training", TrainOptions, given)
    in_block = ("loss", "optimizer", "schedule", "clip", "epochs", "batch_size", "accumulate")
    settings = {name: str(value) for name, value in given.items() if name in in_block and value is not None}
    return _core.Subject(
        os.fsencode(model), program, options, settings, given.get("lr"), given.get("parallel") or "none"
    )


def _arrays(data: object) -> bytes | dict[str, object]:
    if isinstance(data, str | os.PathLike):
        return os.fsencode(data)
    if isinstance(data, Mapping):
        return dict(data)
    raise TypeError(f"data is a dict of arrays or the path of a file, but got a {type(data).__name__}")


def _is_same_file(written: _Path, read: object) -> bool:
    if not isinstance(read, str | os.PathLike):
        return False
    return os.path.exists(read) and os.path.exists(written) and os.path.samefile(written, read)


def _positive(option: str, value: int | None) -> int:
    if value == 0:
        raise Error(f"{option} must be at least 1")
    return 0 if value is None else _count(option, value, bits=63)
