"""What is measured: the models, and the sizes of their inputs. A new model is one entry in `CASES`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

Arrays = dict[str, npt.NDArray[Any]]
Suite = Literal["transformers", "convolutions"]

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon-bench"


@dataclass(frozen=True)
class Input:
    """One input of a model. Its values are integers from `among`, or else f32 from a normal distribution."""

    axes: tuple[int | str, ...]  # A name stands for a free axis.
    among: range | None = None

    def draw(self, random: np.random.Generator, sizes: Mapping[str, int]) -> npt.NDArray[Any]:
        """Random values, with the given sizes for the free axes."""
        shape = [sizes[axis] if isinstance(axis, str) else axis for axis in self.axes]
        if self.among is None:
            return random.standard_normal(shape, np.float32)
        return random.integers(self.among.start, self.among.stop, shape)


@dataclass(frozen=True)
class Pretrained:
    """A PyTorch module from Hugging Face: the `transformers` class that loads it, and the part of it to run."""

    repository: str
    loader: str
    part: str = ""
    options: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Perceptron:
    """A PyTorch module of seeded dense layers with ReLU between them."""

    widths: tuple[int, ...]


@dataclass(frozen=True)
class Untrained:
    """A `transformers` class of image models, with seeded weights and these changes to its configuration."""

    loader: str
    configuration: Mapping[str, object]


@dataclass(frozen=True)
class Segmenter:
    """A seeded U-Net with this many channels at each level."""

    widths: tuple[int, ...]
    classes: int


@dataclass(frozen=True)
class Vocoder:
    """A seeded HiFi-GAN that starts with this many channels, and halves them each time that it lengthens by a rate."""

    width: int
    rates: tuple[int, ...]


@dataclass(frozen=True)
class Published:
    """An ONNX file on Hugging Face."""

    repository: str
    file: str


@dataclass(frozen=True)
class Exported:
    """An ONNX file that one of PyTorch's exporters writes. Choose the one on which ONNX Runtime is fastest."""

    exporter: Literal["torchscript", "dynamo"]
    attention: Literal["eager", "sdpa"] = "eager"
    opset: int = 20


@dataclass(frozen=True)
class Model:
    """An ONNX file, and the PyTorch module that says what it must compute."""

    name: str
    module: Pretrained | Perceptron | Untrained | Segmenter | Vocoder
    onnx: Published | Exported
    inputs: Mapping[str, Input]
    outputs: tuple[str, ...]

    @property
    def path(self) -> Path:
        """Where the ONNX file is kept."""
        return CACHE / self.name / "model.onnx"

    @property
    def recipe(self) -> str:
        """What the files are made from. They are made again when this changes."""
        axes = {name: spec.axes for name, spec in self.inputs.items()}
        return f"{self.module}\n{self.onnx}\n{axes} -> {self.outputs}\n"

    @property
    def recipe_path(self) -> Path:
        """Where the recipe of the kept files is noted."""
        return self.path.with_name("recipe.txt")

    def feeds(self, sizes: Mapping[str, int], seed: int = 0) -> Arrays:
        """Seeded inputs with the given sizes for the free axes."""
        random = np.random.default_rng(seed)
        return {name: spec.draw(random, sizes) for name, spec in self.inputs.items()}


@dataclass(frozen=True)
class Case:
    """A model at one size of input."""

    model: Model
    sizes: Mapping[str, int]
    suite: Suite | None = "transformers"  # The geometric mean that it counts towards.
    lengths: tuple[int, ...] = ()  # The sequence lengths at which the growth of memory is measured.

    @property
    def name(self) -> str:
        """The model's name, the batch and any sequence length, as in "minilm-8x128"."""
        return f"{self.model.name}-{'x'.join(str(self.sizes[axis]) for axis in TOKENS if axis in self.sizes)}"

    @property
    def inputs_path(self) -> Path:
        """Where the inputs are kept."""
        return self.model.path.with_name(f"{self.name}.npz")

    @property
    def expected_path(self) -> Path:
        """Where PyTorch's outputs are kept."""
        return self.model.path.with_name(f"{self.name}.expected.npz")

    def is_prepared(self) -> bool:
        """Whether the case's files are in the cache and up to date."""
        files = (self.model.path, self.model.recipe_path, self.inputs_path, self.expected_path)
        return all(file.exists() for file in files) and self.model.recipe_path.read_text() == self.model.recipe


def load_arrays(path: Path) -> Arrays:
    """The arrays of an npz file."""
    with np.load(path) as bundle:
        return dict(bundle)


TOKENS = ("batch", "length")
TEXT = {"input_ids": Input(TOKENS, range(1000, 30000)), "attention_mask": Input(TOKENS, range(1, 2))}
TEXT_PAIR = TEXT | {"token_type_ids": Input(TOKENS, range(2))}
IMAGE = {"pixel_values": Input(("batch", 3, 224, 224))}

MINILM = Model(
    "minilm",
    Pretrained("sentence-transformers/all-MiniLM-L6-v2", "BertModel"),
    Published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    TEXT_PAIR,
    ("last_hidden_state",),
)
BERT = Model(
    "bert",
    Pretrained("google-bert/bert-base-uncased", "BertModel"),
    Exported("torchscript"),
    TEXT_PAIR,
    ("last_hidden_state", "pooler_output"),
)
GPT2 = Model(
    "gpt2",
    Pretrained("openai-community/gpt2", "GPT2LMHeadModel", options={"use_cache": False}),
    Exported("torchscript"),
    TEXT,
    ("logits",),
)
VIT = Model(
    "vit",
    Pretrained("google/vit-base-patch16-224", "ViTForImageClassification"),
    Exported("torchscript"),
    IMAGE,
    ("logits",),
)
WHISPER = Model(
    "whisper",
    Pretrained("openai/whisper-tiny", "WhisperModel", part="encoder"),
    Exported("torchscript"),
    {"input_features": Input(("batch", 80, 3000))},
    ("last_hidden_state",),
)
MLP = Model("mlp", Perceptron((784, 256, 10)), Exported("torchscript"), {"input": Input(("batch", 784))}, ("logits",))
RESNET18 = Model(
    "resnet18",
    Pretrained("microsoft/resnet-18", "ResNetForImageClassification"),
    Exported("torchscript"),
    IMAGE,
    ("logits",),
)
RESNET50 = Model(
    "resnet50",
    Pretrained("microsoft/resnet-50", "ResNetForImageClassification"),
    Exported("torchscript"),
    IMAGE,
    ("logits",),
)
MOBILENET = Model(
    "mobilenet",
    Untrained("MobileNetV2ForImageClassification", {"num_labels": 1000, "tf_padding": False}),
    Exported("torchscript"),
    IMAGE,
    ("logits",),
)
UNET = Model(
    "unet",
    Segmenter((32, 64, 128, 256), classes=21),
    Exported("torchscript"),
    {"image": Input(("batch", 3, "height", "width"))},
    ("scores",),
)

REGNET = Model(
    "regnet",
    Untrained(
        "RegNetForImageClassification",
        {"depths": [1, 3, 6, 6], "hidden_sizes": [48, 104, 208, 440], "groups_width": 8, "num_labels": 1000},
    ),
    Exported("torchscript"),
    IMAGE,
    ("logits",),
)
CONVNEXT = Model(
    "convnext",
    Untrained("ConvNextForImageClassification", {"layer_scale_init_value": 0.5, "num_labels": 1000}),
    Exported("torchscript"),
    IMAGE,
    ("logits",),
)
VOCODER = Model(
    "vocoder", Vocoder(256, (8, 8, 4)), Exported("torchscript"), {"frames": Input(("batch", 192, "time"))}, ("sound",)
)

CASES = (
    Case(MINILM, {"batch": 1, "length": 16}),
    Case(MINILM, {"batch": 1, "length": 128}),
    Case(MINILM, {"batch": 8, "length": 128}, lengths=(128, 256, 512)),
    Case(BERT, {"batch": 1, "length": 128}),
    Case(GPT2, {"batch": 1, "length": 128}, lengths=(256, 512, 1024)),
    Case(VIT, {"batch": 1}),
    Case(WHISPER, {"batch": 1}),
    Case(MLP, {"batch": 1}, suite=None),
    Case(RESNET18, {"batch": 1}, suite="convolutions"),
    Case(RESNET50, {"batch": 1}, suite="convolutions"),
    Case(RESNET50, {"batch": 8}, suite="convolutions"),
    Case(MOBILENET, {"batch": 1}, suite="convolutions"),
    Case(UNET, {"batch": 1, "height": 256, "width": 256}, suite="convolutions"),
    Case(REGNET, {"batch": 1}, suite="convolutions"),
    Case(CONVNEXT, {"batch": 1}, suite="convolutions"),
    Case(VOCODER, {"batch": 1, "time": 200}, suite="convolutions"),
)
