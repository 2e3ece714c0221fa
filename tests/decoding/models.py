"""A tiny Llama with seeded weights, as a folder of the files that such models are published as."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 256,
    "max_position_embeddings": 400,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "eos_token_id": 7,
}
LAYERS = {
    "self_attn.q_proj": (64, 64),
    "self_attn.k_proj": (32, 64),
    "self_attn.v_proj": (32, 64),
    "self_attn.o_proj": (64, 64),
    "mlp.gate_proj": (96, 64),
    "mlp.up_proj": (96, 64),
    "mlp.down_proj": (64, 96),
    "input_layernorm": (64,),
    "post_attention_layernorm": (64,),
}


def tiny_weights(config=CONFIG):
    shapes = {"model.embed_tokens.weight": (256, 64), "model.norm.weight": (64,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (256, 64)
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in LAYERS.items()}
        if config["model_type"] == "qwen2":
            shapes |= {f"model.layers.{layer}.{name}.bias": LAYERS[name][:1] for name in list(LAYERS)[:3]}
    random = np.random.default_rng(0)
    means = {name: 1 if "norm" in name else 0 for name in shapes}
    return {name: random.normal(means[name], 0.15, shape).astype("f4") for name, shape in shapes.items()}


def tiny_llama(folder, weights=None, **settings):
    """Its tokenizer has one id for each byte."""
    config = CONFIG | settings
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights or tiny_weights(config), folder / "model.safetensors", {"format": "pt"})
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def uncached_logits(graph, ids):
    """One pass of the zoo's graph, with NumPy."""
    empty = {name: np.zeros((1, 2, 0, 16)) for name in graph.inputs if name.startswith("past")}
    return graph.evaluate(empty, input_ids=[ids], position_ids=[range(len(ids))])["logits"][0]
