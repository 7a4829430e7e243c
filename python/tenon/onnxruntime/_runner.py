"""A compiled model behind ONNX Runtime's rules for inputs, outputs and errors."""

import contextlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tenon
from tenon import _core
from tenon.onnxruntime._description import ModelMetadata, describe_input, describe_output, fixed_sizes
from tenon.onnxruntime._elements import TENSOR_TYPES, dtype_of, spelling_of
from tenon.onnxruntime._errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile
from tenon.onnxruntime._options import RunOptions, SessionOptions
from tenon.onnxruntime._values import OrtValue

_TERMINATED = "Exiting due to terminate flag being set to true."


def _read_interface(source: str | bytes) -> _core.Interface:
    if isinstance(source, str) and not os.path.exists(source):
        raise NoSuchFile.saying(f"Load model from {source} failed. File doesn't exist")
    try:
        if isinstance(source, bytes):
            return _core.read_interface(source)
        return _core.read_file_interface(os.fsencode(source))
    except tenon.Error as error:
        raise InvalidProtobuf.saying(f"{source}: {error}" if isinstance(source, str) else error) from None


def _save_copy(source: str | bytes, path: str) -> None:
    if isinstance(source, bytes):
        Path(path).write_bytes(source)
        return
    with contextlib.suppress(shutil.SameFileError):
        shutil.copyfile(source, path)


def _converted(name: str, declared: str, value: Any) -> Any:
    """What `Model.run` takes for a value of the declared type. Lists are converted, and arrays never are."""
    if isinstance(value, OrtValue):
        value = value._content
    kind, _, inner = declared[:-1].partition("(")
    if kind == "optional":
        return None if value is None else _converted(name, inner, value)
    if kind == "seq" and isinstance(value, list | tuple):
        return [_converted(name, inner, item) for item in value]
    if declared not in TENSOR_TYPES:
        return value
    if isinstance(value, list | tuple):
        try:
            return np.array(value, dtype_of(declared))
        except (ValueError, TypeError, OverflowError) as error:
            raise RuntimeError(f"Could not create tensor from given input list for {name!r}: {error}") from None
    if isinstance(value, np.ndarray | np.generic) and (actual := spelling_of(value.dtype)) != declared:
        raise InvalidArgument.saying(
            f"Unexpected input data type. Actual: ({actual}) , expected: ({declared}), for input {name!r}"
        )
    return np.asarray(value, object) if declared == "tensor(string)" else value


class Profile:
    """The time of each run, as a trace that Perfetto reads."""

    def __init__(self, prefix: str, run: Callable[..., dict[str, Any]]) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._run = run
        self._events: list[dict[str, object]] = []

    def run(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Runs the model, and notes when."""
        start = time.time_ns()
        results = self._run(*args, **kwargs)
        times = {"ts": (start - self.start_ns) // 1000, "dur": (time.time_ns() - start) // 1000}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append({"cat": "Session", "name": "model_run", "ph": "X", "args": {}, **times, **place})
        return results

    def write(self) -> str:
        """Writes the trace, and gives its path."""
        Path(self._path).write_text(json.dumps(self._events))
        return self._path


class Runner:
    """All the state of a session, kept apart so that the attributes of a subclass cannot clash with it."""

    def __init__(self, source: str | bytes, options: SessionOptions) -> None:
        interface = _read_interface(source)
        fixed = fixed_sizes(interface, options)
        threads = max(options.intra_op_num_threads, 0)
        try:
            self.model = tenon.compile(source, threads=threads, dims=fixed, loose_sizes=True)
        except tenon.Error as error:
            raise InvalidGraph.saying(error) from None
        if options.optimized_model_filepath:
            _save_copy(source, options.optimized_model_filepath)

        self.metadata = ModelMetadata(interface)
        self.inputs = [describe_input(each, fixed) for each in interface.inputs if not each.has_initializer]
        defaults = [each for each in interface.inputs if each.has_initializer and interface.ir_version >= 4]
        self.initializers = [describe_input(each, fixed) for each in defaults]
        ports = {port.name: port for port in self.model.outputs}
        self.outputs = [describe_output(each, ports[each.name], self.inputs) for each in interface.outputs]
        self.input_types = {each.name: each.type for each in self.inputs + self.initializers}

        self._output_names = [each.name for each in self.outputs]
        self._absent = {each.name: None for each in self.inputs if each.type.startswith("optional(")}
        # An array whose type is found here needs no further look.
        self._dtypes: dict[str, np.dtype[Any]] = {}
        for name, declared in self.input_types.items():
            with contextlib.suppress(ImportError, ValueError):
                self._dtypes[name] = dtype_of(declared)
        self._run: Callable[..., dict[str, Any]] = self.model.run
        self.profile = Profile(options.profile_file_prefix, self._run) if options.enable_profiling else None
        if self.profile:
            self._run = self.profile.run

    def run(self, names: Sequence[str] | None, feeds: Mapping[str, Any], options: RunOptions | None) -> list[Any]:
        """The named outputs, or all of them."""
        dtypes = self._dtypes
        for name, value in feeds.items():
            if getattr(value, "dtype", False) is not dtypes.get(name):
                feeds = self._prepared(feeds)
                break
        if self._absent:
            feeds = self._absent | dict(feeds)
        try:
            if options is None:
                results = self._run(feeds)
            elif options.terminate:
                raise tenon.Error(_TERMINATED)
            else:
                results = self._run(feeds, stop=options._stop)
            return [results[name] for name in names or self._output_names]
        except KeyError as error:
            if isinstance(names, str):
                raise TypeError(f"run needs a list of output names, but got the string {names!r}") from None
            raise InvalidArgument.saying(f"Invalid output name:{error.args[0]}") from None
        except tenon.Error as error:
            self._require_inputs(feeds)
            if options is not None and options.terminate:
                raise Fail.saying(_TERMINATED) from None
            raise InvalidArgument.saying(error) from None

    def end_profile(self) -> str:
        """The path of the trace, or an empty string if none is being taken."""
        profile, self.profile, self._run = self.profile, None, self.model.run
        return profile.write() if profile else ""

    def _require_inputs(self, feeds: Mapping[str, Any]) -> None:
        missing = [each.name for each in self.inputs if each.name not in feeds and each.name not in self._absent]
        if missing:
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feeds)}).") from None

    def _prepared(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        prepared = {}
        for name, value in feeds.items():
            if name not in self.input_types:
                self._require_inputs(feeds)
                raise InvalidArgument.saying(f"Invalid input name: {name}")
            is_ready = getattr(value, "dtype", False) is self._dtypes.get(name)
            prepared[name] = value if is_ready else _converted(name, self.input_types[name], value)
        return prepared
