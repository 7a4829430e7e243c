"""Fills the cache with ONNX files, inputs and PyTorch's outputs. Only this module imports PyTorch."""

import itertools
import shutil
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
import numpy as np
import torch
import transformers

from bench import networks
from bench.cases import CASES, Case, Exported, Model, Perceptron, Pretrained, Published, Segmenter, Untrained, Vocoder


class Entry(torch.nn.Module):  # type: ignore[misc]
    """A model's PyTorch module, with positional inputs and a tuple of outputs as the exporters want."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        source = model.module
        torch.manual_seed(0)
        if isinstance(source, Perceptron):
            layers = [(torch.nn.Linear(*widths), torch.nn.ReLU()) for widths in itertools.pairwise(source.widths)]
            self.inner = torch.nn.Sequential(*itertools.chain(*layers))[:-1]
        elif isinstance(source, Segmenter):
            self.inner = networks.UNet(source.widths, source.classes)
        elif isinstance(source, Vocoder):
            (frames,) = model.inputs.values()
            self.inner = networks.vocoder(int(frames.axes[1]), source.width, source.rates)
        elif isinstance(source, Untrained):
            loader = getattr(transformers, source.loader)
            self.inner = loader(loader.config_class(**source.configuration))
        else:
            attention = model.onnx.attention if isinstance(model.onnx, Exported) else "eager"
            loader = getattr(transformers, source.loader)
            whole = loader.from_pretrained(source.repository, attn_implementation=attention, dtype=torch.float32)
            self.inner = whole.get_submodule(source.part)
        if isinstance(source, Segmenter | Untrained):
            networks.calibrate(self, lambda: self(torch.randn(2, 3, 224, 224)))
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The model's outputs, in order."""
        source = self.model.module
        if isinstance(source, Perceptron | Segmenter | Vocoder):
            return (self.inner(*inputs),)
        options = source.options if isinstance(source, Pretrained) else {}
        results = self.inner(**dict(zip(self.model.inputs, inputs, strict=True)), **options)
        return tuple(results[name] for name in self.model.outputs)


def export(entry: Entry, recipe: Exported, path: Path) -> None:
    """Writes the module as ONNX, with its named axes free."""
    model = entry.model
    axes = {
        name: {index: axis for index, axis in enumerate(spec.axes) if isinstance(axis, str)}
        for name, spec in model.inputs.items()
    }
    # An exporter takes a size of 1, or two equal sizes, for a fact about the model.
    names = dict.fromkeys(axis for free in axes.values() for axis in free.values())
    example = model.feeds({name: 2 + 15 * index for index, name in enumerate(names)})
    options: dict[str, object] = {"dynamo": False, "dynamic_axes": axes}
    if recipe.exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),), "external_data": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            entry,
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(model.inputs),
            output_names=list(model.outputs),
            opset_version=recipe.opset,
            verbose=False,
            **options,
        )


def prepare(cases: Sequence[Case]) -> None:
    """Writes the files of all the cases of one model into its folder, which appears whole or not at all."""
    model = cases[0].model
    print(f"Preparing {model.path}", file=sys.stderr)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = model.path.parent
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)

    entry = Entry(model)
    for case in cases:
        feeds = model.feeds(case.sizes)
        with torch.no_grad():
            results = entry(*map(torch.from_numpy, feeds.values()))
        expected = {name: result.numpy() for name, result in zip(model.outputs, results, strict=True)}
        np.savez(partial / case.inputs_path.name, allow_pickle=False, **feeds)
        np.savez(partial / case.expected_path.name, allow_pickle=False, **expected)
    if isinstance(model.onnx, Published):
        download = huggingface_hub.hf_hub_download(model.onnx.repository, model.onnx.file)
        shutil.copyfile(download, partial / model.path.name)
    else:
        export(entry, model.onnx, partial / model.path.name)
    (partial / model.recipe_path.name).write_text(model.recipe)

    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


if __name__ == "__main__":
    prepare([case for case in CASES if case.model.name == sys.argv[1]])
