"""Small transformers with seeded weights, exported to ONNX by either of PyTorch's exporters."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers

FAMILIES = ["bert", "gpt2", "llama", "t5", "vit", "whisper"]
VOCABULARY = 99
SMALL = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 100}


class Entry(torch.nn.Module):
    """Calls a `transformers` model with positional inputs and keeps its first result."""

    def __init__(self, model, names, **options):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options)[0]


@dataclass
class Subject:
    """A model, and for each input the names of its free axes."""

    module: torch.nn.Module
    axes: dict

    def feeds(self, batch, length, seed=0):
        """Seeded inputs; the last sample's mask ends in padding."""
        random = np.random.default_rng(seed)
        mask = np.ones((batch, length), np.int64)
        mask[-1, length - length // 3 :] = 0
        choices = {
            "input_ids": random.integers(1, VOCABULARY, (batch, length)),
            "decoder_input_ids": random.integers(1, VOCABULARY, (batch, length // 2 + 1)),
            "attention_mask": mask,
            "pixel_values": random.standard_normal((batch, 3, 40, 40), np.float32),
            "input_features": random.standard_normal((batch, 20, 150), np.float32),
        }
        return {name: choices[name] for name in self.axes}

    def expected(self, feeds):
        with torch.no_grad():
            return self.module(*map(torch.from_numpy, feeds.values())).numpy()

    def export(self, path: Path, exporter, opset=None):
        inputs = tuple(map(torch.from_numpy, self.feeds(2, 9).values()))
        if exporter == "dynamo":
            free = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.axes.values())
            options = {"dynamo": True, "dynamic_shapes": (free,), "verbose": False, "opset_version": opset}
        else:
            options = {"dynamo": False, "dynamic_axes": self.axes, "opset_version": opset or 17}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(self.module, inputs, path, input_names=list(self.axes), output_names=["y"], **options)


def subject(family, attention="sdpa"):
    """Builds the named kind of transformer with PyTorch's fused attention or, for "eager", the plain formula."""
    text = {"input_ids": {0: "batch", 1: "length"}, "attention_mask": {0: "batch", 1: "length"}}
    shared = {"attn_implementation": attention}
    options = {"use_cache": False} if family in {"gpt2", "llama", "t5"} else {}
    torch.manual_seed(0)
    match family:
        case "bert":
            config = transformers.BertConfig(vocab_size=VOCABULARY, **SMALL, **shared)
            model, axes = transformers.BertModel(config), text
        case "gpt2":
            config = transformers.GPT2Config(vocab_size=VOCABULARY, n_embd=48, n_layer=2, n_head=3, **shared)
            model, axes = transformers.GPT2LMHeadModel(config), text
        case "llama":
            sizes = SMALL | {"num_attention_heads": 4, "num_key_value_heads": 2}
            config = transformers.LlamaConfig(vocab_size=VOCABULARY, **sizes, **shared)
            model, axes = transformers.LlamaForCausalLM(config), text
        case "t5":
            sizes = {"d_model": 48, "d_kv": 16, "d_ff": 100, "num_layers": 2, "num_heads": 3}
            config = transformers.T5Config(vocab_size=VOCABULARY, **sizes, **shared)
            model = transformers.T5ForConditionalGeneration(config)
            axes = text | {"decoder_input_ids": {0: "batch", 1: "target"}}
        case "vit":
            config = transformers.ViTConfig(image_size=40, patch_size=8, **SMALL, **shared)
            model, axes = transformers.ViTForImageClassification(config), {"pixel_values": {0: "batch"}}
        case "whisper":
            sizes = {"d_model": 48, "encoder_layers": 2, "encoder_attention_heads": 3, "encoder_ffn_dim": 100}
            config = transformers.WhisperConfig(num_mel_bins=20, max_source_positions=75, **sizes, **shared)
            model = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
            axes = {"input_features": {0: "batch"}}
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.08)
    return Subject(Entry(model, list(axes), **options).eval(), axes)
