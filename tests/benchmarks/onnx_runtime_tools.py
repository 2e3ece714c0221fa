"""ResNet-50 and MiniLM after each of ONNX Runtime's optimizers and quantizers, against ONNX Runtime itself.

    python -m tests.benchmarks.onnx_runtime_tools FOLDER [--only TEXT] [--time]

The models are downloaded and converted into FOLDER once. Errors are relative, in the Euclidean norm.
Rounding to 8 bits amplifies the last bit of a float. So each file is also run with and without ONNX Runtime's
own optimizer, and compared with the float model: those two figures are the yardsticks for ours.
"""

import argparse
import os
import timeit
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

import ynnviz as yv

Level = onnxruntime.GraphOptimizationLevel
SENTENCES = [
    "A glass box shows every number that it computes.",
    "Cats sleep.",
    "The kernel is fused with its bias.",
]


def resnet50(path):
    """Exports the model unless it is there, and gives inputs for it: smooth pictures with some noise."""
    if not path.exists():
        import torch
        from transformers import ResNetForImageClassification

        model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50", return_dict=False).eval()
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(model, example, path, input_names=["image"], output_names=["logits"], dynamo=False)
    random = np.random.default_rng(0)
    coarse = random.standard_normal((4, 1, 3, 14, 14)).repeat(16, -1).repeat(16, -2)
    return [{"image": (x + 0.2 * random.standard_normal(x.shape)).astype(np.float32)} for x in coarse]


def minilm(path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    fetch = partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2")
    if not path.exists():
        path.write_bytes(Path(fetch("onnx/model.onnx")).read_bytes())
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.enable_padding(length=32)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    batches = (tokenizer.encode_batch([first, SENTENCES[1]]) for first in SENTENCES)
    return [
        {name: np.array([getattr(row, own) for row in rows]) for name, own in fields.items()}
        for rows in batches
    ]


def session(path, level, saved_as=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level, options.graph_optimization_level = 1, 3, level
    if saved_as:
        options.optimized_model_filepath = str(saved_as)
    else:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def extended(source, target, samples):
    session(source, Level.ORT_ENABLE_EXTENDED, target)


def transformer(source, target, samples):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", num_heads=12, hidden_size=384).save_model_to_file(str(target))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def static(form, activations, source, target, samples):
    options = {"quant_format": form, "activation_type": activations, "per_channel": "resnet" in source.name}
    quantization.quantize_static(source, target, Samples(samples), **options)


def dynamic(source, target, samples):
    weights = quantization.QuantType.QUInt8 if "resnet" in source.name else quantization.QuantType.QInt8
    untyped = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, weight_type=weights, extra_options=untyped)


def four_bits(accuracy_level, source, target, samples):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.version_converter.convert_version(onnx.load(source), 21)  # The first with 4-bit tensors.
    for node in [node for node in model.graph.node if node.op_type == "Gemm"]:
        as_matmul(model.graph, node)
    kinds = ("MatMul", "Gather")
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level, op_types_to_quantize=kinds
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def as_matmul(graph, gemm):
    """The quantizer passes over Gemm, which is ResNet's only matrix product."""
    x, weights, bias = gemm.input
    (stored,) = [tensor for tensor in graph.initializer if tensor.name == weights]
    stored.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(stored).T, weights))
    graph.node.append(onnx.helper.make_node("Add", ["product", bias], gemm.output, "bias"))
    gemm.CopyFrom(onnx.helper.make_node("MatMul", [x, weights], ["product"], gemm.name))


TOOLS = {
    "extended": extended,
    "transformer": transformer,
    "qdq": partial(static, quantization.QuantFormat.QDQ, quantization.QuantType.QInt8),
    "qoperator": partial(static, quantization.QuantFormat.QOperator, quantization.QuantType.QUInt8),
    "dynamic": dynamic,
    "nbits": partial(four_bits, None),
    "nbits8": partial(four_bits, 4),
}
CHAINS = ["extended", "qdq", "qoperator", "dynamic", "nbits", "nbits8", "qdq.extended", "dynamic.extended"]
MODELS = {resnet50: CHAINS, minilm: [*CHAINS, "transformer", "transformer.dynamic"]}


def converted(path, chain, samples):
    for tool in chain.split("."):
        source, path = path, path.with_suffix(f".{tool}.onnx")
        if not path.exists():
            TOOLS[tool](source, path, samples)
    return path


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def report(path, feeds, exact, timed):
    theirs, runtime = session(path, Level.ORT_ENABLE_ALL), yv.load(path).compile(threads=1)
    plain = session(path, Level.ORT_DISABLE_ALL).run(None, feeds)[0]
    optimized, (ours, *_) = theirs.run(None, feeds)[0], runtime.run(feeds).values()
    figures = min(error(ours, plain), error(ours, optimized)), error(optimized, plain)
    figures += error(optimized, exact), error(ours, exact)
    line = f"| {path.stem} | " + " | ".join(f"{figure:.1e}" for figure in figures) + " |"
    for run in (partial(runtime.run, feeds), partial(theirs.run, None, feeds)) if timed else ():
        line += f" {1000 * min(timeit.repeat(run, number=1, repeat=10)):.1f} |"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="the files whose names hold this text")
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    columns = ["File", "ynnviz to ORT", "ORT to itself", "ORT to float", "ynnviz to float"]
    columns += ["ynnviz ms", "ORT ms"] if arguments.time else []
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for model, chains in MODELS.items():
        if chosen := [chain for chain in chains if arguments.only in f"{model.__name__}.{chain}.onnx"]:
            path = arguments.folder / f"{model.__name__}.onnx"
            samples = model(path)
            exact = session(path, Level.ORT_DISABLE_ALL).run(None, samples[0])[0]
            for chain in chosen:
                report(converted(path, chain, samples), samples[0], exact, arguments.time)


if __name__ == "__main__":
    main()
