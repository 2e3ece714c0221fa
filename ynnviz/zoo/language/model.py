"""The Llama family of transformers.

Each token is a row of numbers. A layer adds two things to it: what attention gathers from the tokens before
it, and what a feed-forward network makes of the row alone. The head then scores every possible next token.
"""

from __future__ import annotations

from os import PathLike

import numpy as np

from ynnviz.api.graph.graph import Graph
from ynnviz.api.tensor.tensor import Tensor, concatenate, constant, input, iota, where
from ynnviz.zoo.language.config import Config, read_config
from ynnviz.zoo.language.files import ModelFiles, Tensors


def llama(name_or_folder: str | PathLike[str]) -> Graph:
    """A Llama, Mistral or Qwen2 for `yv.Decoder`, from its config.json and safetensors, in float32.

    Give a folder, or a name on Hugging Face. "HuggingFaceTB/SmolLM2-135M-Instruct" downloads 270 MB.
    """
    from ynnviz.api.decoding.decoder import CONTEXT_KEY
    from ynnviz.formats.onnx.metadata import metadata_of

    files = ModelFiles(name_or_folder)
    config, tensors = read_config(files.settings("config.json")), Tensors(files)
    graph = _Transformer(config, tensors).graph()
    tensors.require_all_taken("rotary_emb.inv_freq", "lm_head.weight")
    graph.engine.metadata = metadata_of({CONTEXT_KEY: str(config.context)})
    return graph


class _Transformer:
    def __init__(self, config: Config, tensors: Tensors) -> None:
        self.config, self.tensors = config, tensors
        self.ids = input("input_ids", (1, "new"), "int64")
        self.presents: dict[str, Tensor] = {}
        # Queries and keys are turned by angles that grow with position, so their product tells distance.
        self.positions = input("position_ids", (1, "new"), "int64").reshape(-1, 1, name="positions/column")
        angles = self.positions.astype("float32", name="positions/real")
        angles = angles.multiply(config.frequencies, name="positions/angles")
        self.cos, self.sin = angles.cos(name="positions/cos"), angles.sin(name="positions/sin")

    def graph(self) -> Graph:
        config = self.config
        table = self.table("model.embed_tokens", "embedding/table")
        x = table.gather(self.ids, name="embedding")
        for number in range(config.layers):
            name, key = f"layer{number}", f"model.layers.{number}"
            y = self.norm(x, f"{key}.input_layernorm", f"{name}/attention/norm")
            y = self.attention(y, number, f"{key}.self_attn", f"{name}/attention")
            x = x.add(y, name=f"{name}/attention/add")
            y = self.norm(x, f"{key}.post_attention_layernorm", f"{name}/feed_forward/norm")
            y = self.feed_forward(y, f"{key}.mlp", f"{name}/feed_forward")
            x = x.add(y, name=f"{name}/feed_forward/add")
        head = table if config.is_tied else self.table("lm_head", "head/table")
        return Graph(logits=self.norm(x, "model.norm", "norm").dense(head, name="head"), **self.presents)

    def attention(self, x: Tensor, layer: int, key: str, name: str) -> Tensor:
        heads, shared, depth, new = self.config.heads, self.config.shared_heads, self.config.depth, x.shape[1]
        sizes = {"q_proj": heads * depth, "k_proj": shared * depth, "v_proj": shared * depth}
        qkv = self.dense(x, key, sizes, f"{name}/qkv").reshape(1, new, -1, depth, name=f"{name}/heads")
        qkv = qkv.transpose((0, 2, 1, 3), name=f"{name}/by_head")
        queries, keys, values = qkv.split([heads, heads + shared], 1, name=f"{name}/split")
        queries = queries.rope(self.cos, self.sin, name=f"{name}/queries")
        keys = self.cached(
            keys.rope(self.cos, self.sin, name=f"{name}/new_keys"), f"k{layer}", f"{name}/keys"
        )
        values = self.cached(values, f"v{layer}", f"{name}/values")

        # Each group g of query heads shares a head h of keys and values. A token sees none after itself.
        queries = queries.reshape(1, shared, heads // shared, new, depth, name=f"{name}/groups")
        scores = queries.einsum("bhgqd,bhkd->bhgqk", keys, name=f"{name}/scores")
        scores = scores.multiply(depth**-0.5, name=f"{name}/scale")
        scores = where(iota(keys.shape[2]) <= self.positions, scores, -np.inf, name=f"{name}/mask")
        weights = scores.softmax(name=f"{name}/weights")
        mixed = weights.einsum("bhgqk,bhkd->bqhgd", values, name=f"{name}/mix")
        mixed = mixed.reshape(1, new, heads * depth, name=f"{name}/merge")
        return self.dense(mixed, key, {"o_proj": self.config.width}, f"{name}/out")

    def feed_forward(self, x: Tensor, key: str, name: str) -> Tensor:
        sizes = {"gate_proj": self.config.hidden, "up_proj": self.config.hidden}
        gate, up = self.dense(x, key, sizes, f"{name}/gate_up").split(2, -1, name=f"{name}/split")
        gated = gate.swish(name=f"{name}/swish").multiply(up, name=f"{name}/gated")
        return self.dense(gated, key, {"down_proj": self.config.width}, f"{name}/down")

    def cached(self, new: Tensor, suffix: str, name: str) -> Tensor:
        """The keys or values of all tokens so far. Those of earlier runs come in, and all go out."""
        past = input(f"past_{suffix}", (1, self.config.shared_heads, "past", self.config.depth))
        self.presents[f"present_{suffix}"] = present = concatenate([past, new], 2, name=name)
        return present

    def dense(self, x: Tensor, key: str, outputs: dict[str, int], name: str) -> Tensor:
        """Layers that read the same input are one product, with their weights stacked."""
        layers, inputs = {f"{key}.{part}": size for part, size in outputs.items()}, x.shape[-1]
        assert isinstance(inputs, int)
        weights = [self.tensors.take(f"{layer}.weight", size, inputs) for layer, size in layers.items()]
        bias = None
        if any(f"{layer}.bias" in self.tensors for layer in layers):
            bias = np.concatenate(
                [self.tensors.take(f"{layer}.bias", size) for layer, size in layers.items()]
            )
        return x.dense(np.concatenate(weights), bias=bias, name=name)

    def norm(self, x: Tensor, key: str, name: str) -> Tensor:
        scale = self.tensors.take(f"{key}.weight", self.config.width)
        return x.rms_norm(scale, epsilon=self.config.epsilon, name=name)

    def table(self, key: str, name: str) -> Tensor:
        rows = self.tensors.take(f"{key}.weight", self.config.vocabulary, self.config.width)
        return constant(rows, name=name)
