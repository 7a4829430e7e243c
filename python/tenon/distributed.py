"""The ranks that mpirun has started. Without a launcher there is one, and MPI is not loaded.

model = tenon.compile("model.onnx", parallel="tensor")
outputs = model.run(inputs)  # On every rank.
if tenon.distributed.rank() == 0:
    print(outputs)
"""

from tenon import _core

__all__ = ["broadcast", "gather", "rank", "ranks"]


def ranks() -> int:
    """The number of ranks."""
    return _core.launched_ranks()


def rank() -> int:
    """This process's number among them, from 0."""
    return _core.own_rank() if ranks() > 1 else 0


def gather(data: bytes) -> list[bytes]:
    """Each rank's bytes. Every rank must call it."""
    return _core.gather(data) if ranks() > 1 else [data]


def broadcast(data: bytes) -> bytes:
    """Rank 0's bytes. Every rank must call it."""
    return gather(data if rank() == 0 else b"")[0]
