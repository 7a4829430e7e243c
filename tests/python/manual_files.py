"""Small stand-ins for the files that the manual and `--help` take a reader to have."""

import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy
from onnx import helper

import language_models
from cli_support import port, save_model
from manual import ROOT

HUB_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # A folder of this name comes before a download.
PROGRAM = """import "std/nn" as nn

const hidden = 128

graph classify(pixels: f32[Batch, 784]) -> (logits: f32[Batch, 10]) {
    features = relu(nn.linear(pixels, hidden))
    logits = nn.linear(features, 10)
}

train classify {
    loss = cross_entropy(logits, label)
}
"""
APP = '#include "minilm.h"\nint main(void) { return minilm_signature()->input_count != MINILM_INPUTS; }\n'


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / 8


def save_encoder():
    sizes = ["batch_size", "sequence_length"]
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["words"]),
        helper.make_node("Cast", ["attention_mask"], ["mask"], to=1),
        helper.make_node("Unsqueeze", ["mask", "last"], ["column"]),
        helper.make_node("Mul", ["words", "column"], ["kept"]),
        helper.make_node("MatMul", ["kept", "weight"], ["last_hidden_state"]),
    ]
    inputs = [port("input_ids", "i8", sizes), port("attention_mask", "i8", sizes)]
    constants = {"table": noise(8000, 32), "weight": noise(32, 160), "last": np.array([-1])}
    save_model(nodes, inputs, [port("last_hidden_state", "f4", [*sizes, 160])], constants)
    ids = np.array([[101, 7592, 102]])
    np.save("ids.npy", ids)
    np.save("mask.npy", np.ones_like(ids))
    np.savez("inputs.npz", input_ids=ids, attention_mask=np.ones_like(ids))


def save_classifiers():
    Path("model.tn").write_text(PROGRAM)
    shapes = {"features.weight": (128, 784), "features.bias": (128,), "logits.weight": (10, 128), "logits.bias": (10,)}
    safetensors.numpy.save_file({name: noise(*shape) for name, shape in shapes.items()}, "model.safetensors")
    np.save("pixels.npy", noise(10, 784))
    np.savez("data.npz", pixels=noise(10, 784), label=np.arange(10))
    nodes = [
        helper.make_node("MatMul", ["pixels", "fc.weight"], ["logits"]),
        helper.make_node("SoftmaxCrossEntropyLoss", ["logits", "label"], ["loss"]),
    ]
    inputs = [port("pixels", "f4", ["rows", 784]), port("label", "i8", ["rows"])]
    save_model(nodes, inputs, [port("loss", "f4", [])], {"fc.weight": noise(784, 10)}, "classifier.onnx")


def save_all():
    """Into the current folder."""
    shutil.copytree(ROOT / "examples", "examples")
    save_encoder()
    save_classifiers()
    language_models.convert(language_models.save_model("llama", Path(HUB_MODEL)), "model.gguf")
    np.save("x.npy", noise(3, 8))
    Path("app.c").write_text(APP)
