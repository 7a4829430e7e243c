"""Decides when parameters and buffers may be compiled in as constants, without ever missing a write to them.

A tensor's version does not count writes through `.data` or NumPy. So its storage is marked copy-on-write instead.
PyTorch clears that mark whenever anything asks for a writable address, and as nobody shares the data, copies nothing.
"""

import contextlib
import itertools
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

_FIRST_PATIENCE = 8

_serial_numbers = itertools.count()
# For each marked storage, a number that is new each time that it is marked. All graphs share it, since the mark that
# one sets would hide an earlier write from the others.
_marks: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def _can_watch(tensor: Any, storage: Any) -> bool:
    """Whether PyTorch owns the memory, and no array or other tensor could hold its address from before."""
    if not storage.resizable() or torch._C._storage_Use_Count(storage._cdata) > 2:  # The tensor, and `storage`.
        return False
    return bool(tensor.requires_grad or tensor._use_count() == 1)  # DLPack refuses a tensor that has a gradient.


def _stamp(tensor: Any, *, is_trusted: bool) -> Hashable | None:
    """Something that stays the same only while the tensor's elements do, or None if nothing can say so."""
    storage = tensor.untyped_storage()
    mark = _marks.get(storage)
    if mark is None or not (is_trusted or torch._C._is_cow_tensor(tensor)):
        if _can_watch(tensor, storage):
            with contextlib.suppress(RuntimeError):  # Shared memory cannot be marked.
                torch._lazy_clone(tensor.detach())
        if not (is_trusted or torch._C._is_cow_tensor(tensor)):
            return None
        mark = _marks[storage] = next(_serial_numbers)
    return mark, tensor.storage_offset(), 0 if tensor.is_inference() else tensor._version


@dataclass
class Frozen:
    """Which of a graph's weights are constants, and the code that has been compiled with them."""

    is_constant: Sequence[bool]
    variants: dict[Hashable, Any] = field(default_factory=dict)
    calls: int = 0


class Freezer:
    """Follows the weights of one graph. Several modules may share the graph, each with a set of its own."""

    def __init__(self, count: int, *, is_trusted: bool) -> None:
        self._is_trusted = is_trusted
        self._thawed = Frozen([False] * count)
        self._sets: dict[Hashable, tuple[Sequence[Hashable], Frozen]] = {}
        self._patience = 0

    def choose(self, weights: Sequence[Any]) -> Frozen:
        """What to run now. The first weights freeze at once, and others when they have lasted for some calls."""
        stamps = [_stamp(weight, is_trusted=self._is_trusted) for weight in weights]
        owner = next((weight for weight, stamp in zip(weights, stamps, strict=True) if stamp is not None), None)
        if owner is None:
            return self._thawed
        known, frozen = self._sets.get(id(owner), (None, self._thawed))
        if known != stamps:
            # Weights that keep changing make it ever more patient, so that freezing costs a bounded share of the time.
            is_wasted = bool(frozen.variants) and frozen.calls < 2 * self._patience
            self._patience = max(self._patience * (2 if is_wasted else 1), _FIRST_PATIENCE if self._sets else 0)
            if known is None:
                weakref.finalize(owner, self._forget, weakref.ref(self), id(owner)).atexit = False
            frozen = Frozen([stamp is not None for stamp in stamps])
            self._sets[id(owner)] = stamps, frozen
        frozen.calls += 1
        return frozen if frozen.variants or frozen.calls > self._patience else self._thawed

    @staticmethod
    def _forget(reference: "weakref.ref[Freezer]", owner: int) -> None:
        if freezer := reference():
            freezer._sets.pop(owner, None)
            freezer._patience = max(freezer._patience, _FIRST_PATIENCE)
