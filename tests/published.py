"""The published models that tests and benchmarks share, and inputs for them."""

import numpy as np

from ynnviz.zoo.hub import download


def minilm_path(file):
    return download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")


def sentences(batch, length):
    """Inputs for MiniLM, in which each sentence is one token shorter than the one before."""
    tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


def model_files(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".onnx", ".tflite"))


def typical_feeds(path, graph, seed=0):
    """Random inputs for a published model: one picture or sound, or a sentence of 128 tokens."""
    random, feeds = np.random.default_rng(seed), {}
    for name, value in graph.engine.inputs.items():
        sizes = iter({"yunet_n_dynamic": (1, 320, 320), "transformer_encoder": (1, 128)}.get(path.stem, (1,)))
        shape = [size if isinstance(size, int) else next(sizes) for size in value.shape]
        levels = 256 if value.dtype.bits == 8 else 100  # wider integers are tokens
        numbers = random.random(shape) if value.dtype.is_float else random.integers(0, levels, shape)
        feeds[name] = numbers.astype(value.dtype.numpy)
    return feeds


def repaired(content):
    """A TFLite file, parsed, and mended for LiteRT, which refuses a vector whose quantized axis is not 0."""
    from tests.formats.tflite.writer import parse

    model = parse(content)
    for tensor in model.subgraphs[0].tensors:
        if tensor.quantization is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    return model
