"""Decides when parameters and buffers may be compiled in as constants, without ever missing a write to them.

A tensor's version does not count writes through `.data` or NumPy. So its storage is marked copy-on-write instead.
PyTorch clears that mark whenever anything asks for a writable address, and as nobody shares the data, copies nothing.
Only memory of PyTorch's own can be marked, so a weight that a loader has mapped from a file is first moved there.
"""

import contextlib
import itertools
import re
import threading
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

_FIRST_PATIENCE = 8

_serial_numbers = itertools.count()
_newest_mark = [-1]
# For each marked storage, a number that is new each time that it is marked. All graphs share it, since the mark that
# one sets would hide an earlier write from the others.
_marks: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
# The storages that came with memory that is not PyTorch's. Those that have moved keep their mapping, which another
# thread may still be reading.
_borrowers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_moving = threading.Lock()


def _is_alone(tensor: Any, storage: Any) -> bool:
    """Whether no array or other tensor could have taken its address."""
    base = tensor._base
    if torch._C._storage_Use_Count(storage._cdata) > 2 + (base is not None):  # The tensor, `storage` and `base`.
        return False
    if base is not None and base._use_count() > 2:  # The tensor, and `base`.
        return False
    return bool(tensor.requires_grad or tensor._use_count() == 1)  # DLPack refuses a tensor that has a gradient.


def _private_mappings() -> list[range]:
    """The addresses at which this process has mapped files without writing back to them."""
    try:
        listing = Path("/proc/self/maps").read_bytes()
    except OSError:
        return []
    found = re.findall(rb"^(\w+)-(\w+) r.-p \S+ \S+ [1-9]\d* +/(?!dev/)", listing, re.MULTILINE)
    return [range(int(start, 16), int(end, 16)) for start, end in found]


def move_out_of_files(weights: Sequence[Any]) -> bool:
    """Copies those that are mapped from a file into PyTorch's memory, and says whether there were any."""
    with _moving:
        mappings, has_moved = None, False
        for weight in weights:
            storage = weight.untyped_storage()
            if storage.resizable() or storage in _borrowers or not _is_alone(weight, storage):
                continue
            mappings = _private_mappings() if mappings is None else mappings
            _borrowers[storage], address = None, weight.const_data_ptr()
            if any(address in mapping for mapping in mappings):
                other = _borrowers[storage] = storage.clone()
                storage._swap_data_ptr_(other)
                has_moved = True
        return has_moved


def _stamp(tensor: Any, *, is_trusted: bool) -> Hashable | None:
    """Something that stays the same only while the tensor's elements do, or None if nothing can say so."""
    storage = tensor.untyped_storage()
    mark = _marks.get(storage)
    if mark is None or not (is_trusted or torch._C._is_cow_tensor(tensor)):
        if storage.resizable() and _is_alone(tensor, storage):
            with contextlib.suppress(RuntimeError):  # Shared memory cannot be marked.
                torch._lazy_clone(tensor.detach())
        if not (is_trusted or torch._C._is_cow_tensor(tensor)):
            return None
        mark = _marks[storage] = _newest_mark[0] = next(_serial_numbers)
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
        self._last: tuple[object, Frozen] = None, self._thawed

    def choose(self, weights: Sequence[Any]) -> Frozen:
        """What to run now. The first weights freeze at once, and others when they have lasted for some calls."""
        # While no storage is marked anew, addresses and marks say all that stamps do, in a fraction of the time.
        glance = _newest_mark[0], list(map(torch.Tensor.const_data_ptr, weights))
        seen, frozen = self._last
        if glance != seen or not all(map(torch._C._is_cow_tensor, weights)):
            frozen = self._identify(weights)
            self._last = glance if all(frozen.is_constant) else None, frozen
        frozen.calls += 1
        return frozen if frozen.variants or frozen.calls > self._patience else self._thawed

    def _identify(self, weights: Sequence[Any]) -> Frozen:
        stamps = [_stamp(weight, is_trusted=self._is_trusted) for weight in weights]
        if None in stamps and move_out_of_files(weights):
            return self._identify(weights)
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
        return frozen

    @staticmethod
    def _forget(reference: "weakref.ref[Freezer]", owner: int) -> None:
        if freezer := reference():
            freezer._sets.pop(owner, None)
            freezer._last = None, freezer._thawed
            freezer._patience = max(freezer._patience, _FIRST_PATIENCE)
