"""What surrounds the model in every script: loading its weights, checking its inputs, and the command line."""

from __future__ import annotations

import argparse
import base64
import math
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from operations import Error
from torch import Tensor


class Port(NamedTuple):
    """An input, an output or a state."""

    name: str
    type: str  # As Tenon writes it.
    dtype: torch.dtype
    rank: int
    default: int | None = None  # The weight that stands in for an input, or that a state starts as.


class Program(NamedTuple):
    """All that is known of a model."""

    inputs: Sequence[Port]
    outputs: Sequence[Port]
    states: Sequence[tuple[Port, Sequence[int]]]  # With their shapes.
    regions: Sequence[str]
    forward: Callable[..., tuple[Tensor, ...]]
    choose_device: Callable[[str | torch.device | None], torch.device]
    weights: Sequence[tuple[torch.dtype, Sequence[int], int]]  # With their offsets.
    weights_header: bytes
    weights_bytes: int
    weights_file: str | None  # Beside the script.
    weights_base64: str


def any_device(device: str | torch.device | None) -> torch.device:
    """The device, if it works. The default is the CPU."""
    try:
        chosen: torch.device = torch.zeros(1, device=device or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise Error(f"cannot use the device '{device}': {str(error).splitlines()[0]}") from None
    return chosen


def read_weights(program: Program, path: str | Path | None) -> list[Tensor]:
    """The weights, from the script itself or from the file that was written with it."""
    if program.weights_file is None:
        data = bytearray(base64.b64decode(program.weights_base64))
    else:
        path = path or Path(__file__).resolve().with_name(program.weights_file)
        data = bytearray(program.weights_bytes)
        try:
            with open(path, "rb") as file:
                is_whole = file.readinto(data) == len(data) and not file.read(1)
        except OSError as error:
            raise Error(f"cannot read the weights {path}: {error.strerror}") from None
        if not data.startswith(program.weights_header):
            raise Error(f"{path} does not hold the weights that were written with this script; emit both again")
        if not is_whole:
            raise Error(f"{path} is damaged: it should have {len(data)} bytes")
    block = torch.frombuffer(data, dtype=torch.uint8)
    return [
        block[offset : offset + math.prod(shape) * dtype.itemsize].view(dtype).view(shape)
        for dtype, shape, offset in program.weights
    ]


def carrier_of(dtype: torch.dtype) -> torch.dtype:
    """The type with the same bits that PyTorch can compute with."""
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    return torch.uint8 if dtype.is_floating_point and dtype.itemsize == 1 else signed.get(dtype, dtype)


def accept(port: Port, given: object) -> Tensor:
    """An input in its port's type. Floats do not become integers, and integers must fit."""
    wanted = f"input {port.name!r} must be {port.type}"
    if not isinstance(given, Tensor) or given.layout != torch.strided or given.is_nested or given.is_quantized:
        raise Error(f"{wanted}, but is a {type(given).__name__} that is not a dense tensor")
    if given.is_meta:
        raise Error(f"{wanted}, but has no data")
    if given.dim() != port.rank:
        raise Error(f"{wanted}, but its shape is {list(given.shape)}")
    x = given.detach().resolve_conj().resolve_neg()
    if x.dtype != port.dtype:
        if not (torch.can_cast(x.dtype, port.dtype) or not (x.is_floating_point() or x.is_complex())):
            raise Error(f"{wanted}, but is {x.dtype}, which is not converted to {port.dtype}")
        x = x.to(port.dtype)
        is_exact = x.is_floating_point() or x.is_complex()
        if not is_exact and not torch.equal(x.double(), given.double()):
            raise Error(f"{wanted}, but has a {given.dtype} element that does not fit")
    return torch.view_as_real(x) if x.is_complex() else x.view(carrier_of(x.dtype))


def check_shape(x: Tensor, shape: Sequence[int], wanted: str) -> None:
    """Fails unless an input has the shape that follows from the sizes so far."""
    if x.shape[: len(shape)] != tuple(shape):
        raise Error(f"{wanted}, here {list(shape)}, but its shape is {list(x.shape[: len(shape)])}")


class Model:
    """The model on one device. Call it with a dict of tensors to get another."""

    def __init__(self, program: Program, device: str | torch.device | None, weights: str | Path | None) -> None:
        self.program = program
        self.device = program.choose_device(device)
        self.weights = [weight.to(self.device) for weight in read_weights(program, weights)]
        self.runs = 0
        self.reset()

    def reset(self) -> None:
        """Gives the tensors that last between runs their first values again."""
        self.state = [
            torch.zeros(shape, dtype=port.dtype, device=self.device)
            if port.default is None
            else self.weights[port.default]
            for port, shape in self.program.states
        ]

    def arguments(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        """The inputs in order, on the device."""
        names = [port.name for port in self.program.inputs]
        for name in inputs:
            if name not in names:
                raise Error(f"the model has no input named {name!r}; its inputs are {names}")
        arguments = []
        for port in self.program.inputs:
            if port.name in inputs:
                arguments.append(accept(port, inputs[port.name]).to(self.device))
            elif port.default is not None:
                arguments.append(self.weights[port.default])
            else:
                raise Error(f"input {port.name!r} is missing; it must be {port.type}")
        return arguments

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The outputs, in memory of their own. A run that fails leaves the state as it was."""
        arguments = self.arguments(inputs)
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            results = self.program.forward(self.weights, self.device, self.runs, *arguments, *self.state)
        copies = [result.clone(memory_format=torch.contiguous_format) for result in results]
        count = len(self.program.outputs)
        self.state = copies[count:]
        self.runs += 1
        return {
            port.name: torch.view_as_complex(x) if port.dtype.is_complex else x.view(port.dtype)
            for port, x in zip(self.program.outputs, copies[:count], strict=True)
        }


def describe(program: Program) -> str:
    """The inputs, outputs, state, weights and regions."""
    lines = [
        f"input   {port.name!r}: {port.type}" + " (optional)" * (port.default is not None) for port in program.inputs
    ]
    lines += [f"output  {port.name!r}: {port.type}" for port in program.outputs]
    lines += [f"state   {port.name!r}: {port.type}" for port, _ in program.states]
    home = "this file" if program.weights_file is None else repr(program.weights_file)
    lines.append(f"weights {len(program.weights)}, of {program.weights_bytes:,} bytes, in {home}")
    return "\n".join(lines + [f"region  {region}" for region in program.regions])


def read_bundle(path: str) -> Mapping[str, Tensor]:
    """The dict that torch.save wrote. Nothing in the file is ever run."""
    try:
        bundle = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or 'it is damaged'}") from None
    except Exception as error:
        raise Error(
            f"{path} is damaged, or is not a dict of tensors from torch.save ({type(error).__name__})"
        ) from None
    if not isinstance(bundle, Mapping):
        raise Error(f"{path} must hold a dict of tensors by name, but holds a {type(bundle).__name__}")
    return bundle


def write_bundle(tensors: Mapping[str, Tensor], path: str) -> None:
    """Writes a file that appears whole or not at all. A link is followed, and a device is written directly."""
    target = Path(path).resolve()
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                torch.save(tensors, stream)
            return
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tenon") as folder:
            draft = Path(folder, "outputs.pt")
            with open(draft, "wb") as file:
                torch.save(tensors, file)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            draft.replace(target)
    except (OSError, RuntimeError) as error:
        raise Error(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def main(program: Program, arguments: Sequence[str] | None = None) -> int:
    """The command line. The status is 1 if the data is at fault, and 2 for wrong usage."""
    parser = argparse.ArgumentParser(description="A model that Tenon wrote.")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--describe", action="store_true", help="print the inputs, outputs and regions")
    action.add_argument("--run", nargs=2, metavar=("IN.pt", "OUT.pt"), help="run on a dict of tensors")
    parser.add_argument("--device", help="such as cpu or cuda:0")
    parser.add_argument("--weights", metavar="FILE", help="the file of weights, if it is not beside this script")
    options = parser.parse_args(arguments)
    if options.describe:
        print(describe(program))
        return 0
    try:
        inputs = read_bundle(options.run[0])
        outputs = Model(program, options.device, options.weights)(inputs)
        write_bundle({name: tensor.cpu() for name, tensor in outputs.items()}, options.run[1])
    except (Error, MemoryError, RuntimeError) as error:
        is_memory = isinstance(error, MemoryError) or "memory" in str(error)
        if not isinstance(error, Error) and not is_memory:
            raise
        print("error:", error if isinstance(error, Error) else f"out of memory: {error}", file=sys.stderr)
        return 1
    return 0
