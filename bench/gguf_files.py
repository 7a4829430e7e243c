"""Makes the GGUF files of language models that the benchmark runs."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np
import numpy.typing as npt
import safetensors

from bench import llama_cpp
from bench.cases import CACHE

FOLDER = CACHE / "gguf"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_1B = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000,
}
# Where each type of block has its scales of 16 bits, and a value for them that keeps activations near 1.
SCALES = {"Q8_0": {0: 2e-4}, "Q4_0": {0: 3e-3}, "Q4_K": {0: 1e-4, 2: 7.5e-4}, "Q6_K": {208: 1e-5}}


def smollm_folder() -> Path:
    """SmolLM2 as it is published."""
    return Path(huggingface_hub.snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors"]))


def llama_writer(path: Path, config: dict[str, Any]) -> Any:
    """A file with the metadata of a Llama."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    return writer


def finish(writer: Any) -> None:
    """Writes the file."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert_smollm(path: Path) -> None:
    """Writes SmolLM2 in F16, as llama.cpp's converter would."""
    folder = smollm_folder()
    config, pieces, text = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = llama_writer(path, config)
    tokens = sorted(pieces["model"]["vocab"], key=pieces["model"]["vocab"].get)
    special = {token["content"] for token in pieces["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(pieces["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(text["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    pairs = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        array: npt.NDArray[Any] = np.frombuffer(stored["data"], ml_dtypes.bfloat16).reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            array = array.reshape(-1, 2, pairs, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(
            names.get_name(name, [".weight"]), array.astype(np.float16 if array.ndim == 2 else np.float32)
        )
    finish(writer)


def random_blocks(kind: str, rows: int, width: int, random: np.random.Generator) -> npt.NDArray[np.uint8]:
    """The bytes of a matrix with random codes."""
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    count = rows * width // elements
    blocks: npt.NDArray[np.uint8] = (
        random.bit_generator.random_raw(count * size // 8).view(np.uint8).reshape(count, size)
    )
    for start, scale in SCALES[kind].items():
        blocks[:, start : start + 2] = np.array([scale], np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def write_random_llama(path: Path, kind: str) -> None:
    """Writes a model of Llama 3.2 1B's shape, with each matrix in the type that llama.cpp's quantiser gives it."""
    writer = llama_writer(path, LLAMA_1B)
    writer.add_tokenizer_model("none")
    random = np.random.default_rng(0)
    width, hidden, layers = (int(LLAMA_1B[key]) for key in ("hidden_size", "intermediate_size", "num_hidden_layers"))
    shared = width * int(LLAMA_1B["num_key_value_heads"]) // int(LLAMA_1B["num_attention_heads"])
    usual = kind.removesuffix("_M")

    def add(name: str, rows: int, columns: int, block: str = usual) -> None:
        blocks = random_blocks(block, rows, columns, random)
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=gguf.GGMLQuantizationType[block])

    add("token_embd", int(LLAMA_1B["vocab_size"]), width, "Q8_0" if kind == "Q8_0" else "Q6_K")
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for layer in range(layers):
        has_more_bits = not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2
        finer = "Q6_K" if kind == "Q4_K_M" and has_more_bits else usual
        for norm in "attn_norm", "ffn_norm":
            writer.add_tensor(f"blk.{layer}.{norm}.weight", np.ones(width, np.float32))
        add(f"blk.{layer}.attn_q", width, width)
        add(f"blk.{layer}.attn_k", shared, width)
        add(f"blk.{layer}.attn_v", shared, width, finer)
        add(f"blk.{layer}.attn_output", width, width)
        add(f"blk.{layer}.ffn_gate", hidden, width)
        add(f"blk.{layer}.ffn_up", hidden, width)
        add(f"blk.{layer}.ffn_down", width, hidden, finer)
    finish(writer)


def cached(name: str, write: Callable[[Path], None]) -> Path:
    """The file of that name, which appears whole or not at all."""
    path = FOLDER / f"{name}.gguf"
    if not path.exists():
        print(f"Preparing {path}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


def model_file(model: str, kind: str) -> Path:
    """The file of "smollm" or "llama1b" in one of `llama_cpp.FILE_TYPES`."""
    if model == "llama1b":
        return cached(f"{model}-{kind}", lambda path: write_random_llama(path, kind))
    return cached(f"{model}-{kind}", lambda path: llama_cpp.quantize(cached("smollm-F16", convert_smollm), path, kind))
