"""The session, through which a program loads and runs a model."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tenon
from tenon.onnxruntime._binding import IOBinding
from tenon.onnxruntime._description import ModelMetadata, NodeArg
from tenon.onnxruntime._options import PROVIDER, RunOptions, SessionOptions
from tenon.onnxruntime._runner import Runner
from tenon.onnxruntime._values import OrtValue

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]


def _warn_of_other_providers(providers: Providers) -> None:
    for provider in [providers] if isinstance(providers, str) else providers:
        name = provider if isinstance(provider, str) else provider[0]
        if name != PROVIDER:
            message = f"Specified provider '{name}' is not in available provider names. Tenon runs on '{PROVIDER}'."
            warnings.warn(message, stacklevel=3)


class InferenceSession:
    """A model that Tenon has compiled. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        options = sess_options or SessionOptions()
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be a SessionOptions of this module, but is a {type(options)}")
        _warn_of_other_providers(providers or options._providers)
        # Optimum and others read these, which have ONNX Runtime's names.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options
        self._providers = [PROVIDER]
        self._sess = Runner(source, options)

    @property
    def tenon_model(self) -> tenon.Model:
        """The compiled model, for its `plan()` and `stats`."""
        return self._sess.model

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The named outputs, or with None all of them, as new arrays."""
        return self._sess.run(output_names, input_feed, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(outputs, user_data, error)`. No error is ""."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs = self._sess.run(output_names, feeds, run_options)
            except Exception as error:
                callback([], user_data, str(error))
            else:
                callback(outputs, user_data, "")

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with values in place of arrays."""
        feeds = {name: value._content for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self._sess.run(output_names, feeds, run_options)]

    def io_binding(self) -> IOBinding:
        """A binding with nothing bound."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on the bound inputs, and leaves the outputs in the binding."""
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return list(self._sess.inputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return list(self._sess.initializers)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs."""
        return list(self._sess.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """The model's descriptive fields."""
        return self._sess.metadata

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The one provider, which is the CPU's."""
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The provider's options, of which there are none."""
        return {PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        """Warns of any provider but the CPU's."""
        _warn_of_other_providers(providers or ())

    def enable_fallback(self) -> None:
        """Without effect, since there is one provider."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """Writes the time of each run so far, and gives the file's path, or "" if profiling is off."""
        return self._sess.end_profile()

    def get_profiling_start_time_ns(self) -> int:
        """When profiling started, or 0 if it is off."""
        return self._sess.profile.start_ns if self._sess.profile else 0
