"""all-MiniLM-L6-v2, a six-layer transformer that turns sentences into vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.ir.types import Data
from ynnviz.api.common.arguments import flag
from ynnviz.api.graph.graph import Graph, load
from ynnviz.zoo.hub import download

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_POSITIONS = 512


def minilm(quantized: bool = False) -> Graph:
    """The pretrained model, which takes what `tokenize` gives. It downloads 90 MB, or 23 MB if `quantized`.

    `last_hidden_state` has 384 numbers for each token. `embedding` is their mean over each sentence's
    tokens, scaled to length 1, so that the dot product of two is their cosine.
    """
    file = "onnx/model_quantized.onnx" if flag(quantized, "quantized") else "onnx/model.onnx"
    encoder = load(download(_REPOSITORY, file))
    states, mask = encoder.outputs["last_hidden_state"], encoder.inputs["attention_mask"]
    total = (states * mask.astype("float32").expand_dims(-1)).sum(1, name="pool")
    length = total.sum_squared(-1, keepdims=True).sqrt()
    return Graph(last_hidden_state=states, embedding=total.divide(length, name="normalize"))


def tokenize(sentences: str | Sequence[str]) -> dict[str, Data]:
    """`minilm`'s inputs, padded to the longest sentence. It downloads the vocabulary, of 0.7 MB."""
    from tokenizers import Tokenizer

    batch = [sentences] if isinstance(sentences, str) else sentences
    if not isinstance(batch, Sequence) or not batch or not all(isinstance(text, str) for text in batch):
        raise ArgumentError(f"tokenize takes a string or a list of strings, not {sentences!r:.80}.")
    tokenizer = Tokenizer.from_file(str(download(_REPOSITORY, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    rows = [tokenizer.encode(text).ids for text in batch]
    lengths = np.array([len(row) for row in rows])
    if lengths.max() > _POSITIONS:
        raise ArgumentError(
            f"sentence {lengths.argmax()} has {lengths.max()} tokens, and the limit is {_POSITIONS}."
        )
    mask = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(mask.shape, np.int64)
    tokens[mask] = np.concatenate(rows)
    return {
        "input_ids": tokens,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(tokens),
    }
