"""The size and accuracy of quantized transformers, here and in ONNX Runtime with its default settings.

    python -m tests.benchmarks.quantizer minilm
    python -m tests.benchmarks.quantizer dinov2 PICTURE...    # half calibrate, and the others are held out
    python -m tests.benchmarks.quantizer decoder DECODER.onnx  # SmolLM2-135M-Instruct, exported with a cache

It needs transformers, and for dinov2 also torch. Models come from Hugging Face.
"""

import os
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

import ynnviz as yv

HELD_OUT = [
    "The cat sat on the mat.",
    "Quarterly revenue fell by 12% in Europe.",
    "How do I bake sourdough bread?",
    "A man is playing a guitar on stage",
    "Thunderstorms are expected along the coast tonight, with gusts of up to 90 km/h.",
    "She never forgave him for selling the farm.",
]


def in_onnx_runtime(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda feeds: session.run(None, feeds)[0]


def compiled(graph):
    runtime = graph.compile(threads=1)
    return lambda feeds: next(iter(runtime.run(feeds).values()))


def report(graph, choices, samples, score):
    """`score` takes a function from feeds to the first output."""
    for options in choices:
        quantized = graph.quantize(samples, **options)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            quantized.save(path)
            size, theirs = path.stat().st_size, score(in_onnx_runtime(path))
        ours = score(compiled(quantized))
        print(
            f"{options or 'int8'!s:34} {size / 1e6:6.1f} MB  ynnviz {ours:.4f}  ONNX Runtime {theirs:.4f}",
            flush=True,
        )


def least_cosine(graph, held_out, embedding):
    reference = compiled(graph)
    expected = [embedding(reference(feeds)) for feeds in held_out]

    def score(run):
        pairs = zip(expected, (embedding(run(feeds)) for feeds in held_out), strict=True)
        return min(a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs)

    return score


def minilm():
    name = "Xenova/all-MiniLM-L6-v2"
    graph = yv.load(hf_hub_download(name, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()

    def feeds(sentence):
        ids = np.array([tokenizer.encode(sentence).ids])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    sentences = [each for each in " ".join(topics["execmodel"].split()).split(". ") if len(each) > 30][:16]
    print("MiniLM: the least cosine of a held-out sentence's embedding")
    score = least_cosine(graph, list(map(feeds, HELD_OUT)), lambda states: states[0].mean(0))
    report(graph, [{}, {"mode": "dynamic"}], list(map(feeds, sentences)), score)


def dinov2(*paths):
    import torch
    from transformers import AutoModel

    def feeds(path):
        pixels = np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.BICUBIC)) / 255
        normalized = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"pixel_values": np.ascontiguousarray(normalized.transpose(2, 0, 1)[None], np.float32)}

    pictures = list(map(feeds, paths))
    module = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    graph = yv.load(module, torch.from_numpy(pictures[0]["pixel_values"]))
    print("DINOv2: the least cosine of a held-out picture's class token")
    score = least_cosine(graph, pictures[1::2], lambda states: states[0, 0])
    report(graph, [{}, {"mode": "dynamic"}], pictures[::2], score)


def decoder(path):
    graph = yv.load(path)
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    ids = np.array([tokenizer.encode(topics["execmodel"]).ids[:512]])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    for name, past in graph.inputs.items():
        feeds.setdefault(name, np.zeros([size if isinstance(size, int) else 0 for size in past.shape], "f4"))

    def perplexity(run):
        logits = run(feeds)[0, :-1].astype(np.float64)
        logits -= logits.max(1, keepdims=True)
        return np.exp(np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), ids[0, 1:]]))

    print("SmolLM2: perplexity on 512 tokens of Python's help text")
    report(graph, [{"mode": "dynamic"}, {"mode": "dynamic", "bits": 4}], (), perplexity)


if __name__ == "__main__":
    {"minilm": minilm, "dinov2": dinov2, "decoder": decoder}[sys.argv[1]](*sys.argv[2:])
