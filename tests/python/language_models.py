"""Small language models with random weights, as transformers saves them and as GGUF files."""

import json

import gguf
import numpy as np
import tokenizers
import torch
import transformers

WORDS = "the quick brown fox jumps over 12 lazy dogs, and says héllo wörld 你好 to you"
TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role }}\n{{ message.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
CONTEXT = 700
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
CONFIGURATIONS = {
    "llama": {**SIZES, "head_dim": 32, "rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3}},
    "qwen2": {**SIZES, "tie_word_embeddings": True},
    "gpt2": {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": CONTEXT},
}


def trained_tokenizer():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([WORDS], 288, min_frequency=1, show_progress=False, special_tokens=["<s>", "</s>"])
    return tokenizer


def save_model(architecture, folder):
    """Writes a model in shards, with its tokenizer, and returns the module."""
    tokenizer = trained_tokenizer()
    tokens = {"vocab_size": tokenizer.get_vocab_size(), "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.AutoConfig.for_model(architecture, **tokens, **CONFIGURATIONS[architecture])
    torch.manual_seed(0)
    module = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in module.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    module.save_pretrained(folder, max_shard_size="200KB")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>", "chat_template": TEMPLATE}))
    return module


def write_gguf(path, tensors, architecture="llama", metadata=None):
    """A tensor is an array, or its bytes and the name of their type."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (metadata or {}).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def gguf_tensors(module):
    """The weights as llama.cpp's converter names and arranges them."""
    config = module.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
    tensors = {}
    for name, parameter in module.named_parameters():
        array = parameter.detach().numpy()
        if config.model_type == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            array = array.reshape(-1, 2, config.head_dim // 2, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        tensors[names.get_name(name, [".weight", ".bias"])] = np.ascontiguousarray(array.T if ".c_" in name else array)
    if config.model_type == "llama":
        plain = config.rope_parameters["rope_theta"] ** -np.linspace(0, 1, config.head_dim // 2, endpoint=False)
        tensors["rope_freqs.weight"] = np.float32(plain / module.model.rotary_emb.inv_freq.numpy())
    return tensors


def convert(module, path, kind=None):
    """Writes the module as a GGUF file with its vocabulary, and its matrices in blocks of `kind`."""
    config = module.config
    tensors = gguf_tensors(module)
    sizes = {
        "context_length": CONTEXT,
        "embedding_length": config.hidden_size,
        "feed_forward_length": len(tensors["blk.0.ffn_up.weight"]),
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
        "attention.layer_norm_epsilon": 1e-5,
    }
    if config.model_type != "gpt2":
        sizes["attention.head_count_kv"] = config.num_key_value_heads
        sizes["attention.key_length"] = len(tensors["blk.0.attn_k.weight"]) // config.num_key_value_heads
        sizes["attention.layer_norm_rms_epsilon"] = config.rms_norm_eps
        sizes["rope.freq_base"] = float(config.rope_parameters["rope_theta"])
    pieces = json.loads(trained_tokenizer().to_str())["model"]
    vocabulary = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": sorted(pieces["vocab"], key=pieces["vocab"].get),
        "token_type": [3, 3] + [1] * (len(pieces["vocab"]) - 2),
        "merges": [" ".join(merge) for merge in pieces["merges"]],
        "eos_token_id": 1,
    }
    metadata = {f"{config.model_type}.{key}": value for key, value in sizes.items()}
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    for name, array in tensors.items():
        if kind is not None and array.ndim == 2:
            tensors[name] = gguf.quantize(array, gguf.GGMLQuantizationType[kind]), kind
    return write_gguf(path, tensors, config.model_type, metadata | {"tokenizer.chat_template": TEMPLATE})
