"""Small files that ask for too much. Run with a scratch folder, this tries them under a memory cap."""

import json
import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ynnviz as yv
from tests.formats.onnx.models import make_model, node, single
from tests.formats.tflite.writer import ModelWriter
from tests.hard_use.mutants import cap_memory

ONE = np.ones((1, 1, 1, 1), np.float32)


def run(model, how="compile"):
    graph = yv.load(model)
    (graph.compile().run if how == "compile" else graph.evaluate)(dict.fromkeys(graph.inputs, ONE))


def with_weights(tensor):
    model = make_model([node("Add", ["x", "w"], ["y"])], {"x": ONE})
    (model.graph.initializer if isinstance(tensor, TensorProto) else model.graph.sparse_initializer).append(
        tensor
    )
    return model


def declared(*shape, **fields):
    return TensorProto(name="w", data_type=TensorProto.FLOAT, dims=shape, **fields)


def hollow_file(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def external(folder, count):
    hollow_file(folder / "weights", 4 * count)
    tensor = declared(count, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights")
    (folder / "model.onnx").write_bytes(with_weights(tensor).SerializeToString())
    yv.load(folder / "model.onnx")


def sparse(*shape):
    values, places = numpy_helper.from_array(ONE[0, 0, 0], "w"), numpy_helper.from_array(np.array([0]))
    return with_weights(helper.make_sparse_tensor(values, places, shape))


def nested_functions(depth, calls):
    """Each function calls the next so many times."""
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    functions = [helper.make_function("local", "f0", ["t0"], ["t1"], [node("Neg", ["t0"], ["t1"])], opsets)]
    for level in range(1, depth):
        body = [node(f"f{level - 1}", [f"t{i}"], [f"t{i + 1}"], domain="local") for i in range(calls)]
        functions.append(helper.make_function("local", f"f{level}", ["t0"], [f"t{calls}"], body, opsets))
    return make_model([node(f"f{depth - 1}", ["x"], ["y"], domain="local")], {"x": ONE}, functions=functions)


def nested_branches(depth):
    model = make_model([node("If", ["x"], ["y"])], {"x": ONE})
    branch = model.graph.node[0]
    for _ in range(depth):
        branch = branch.attribute.add(name="then_branch", type=5).g.node.add(op_type="If")
    return model


def tflite(shape):
    writer = ModelWriter()
    writer.operator("NEG", [writer.input(shape)], [writer.output(shape)])
    return writer.bytes()


def expand(side):
    return single("Expand", ONE, np.array([1, 1, side, side]))


CASES = {
    "file size": ("limit for a model", lambda folder: yv.load(hollow_file(folder / "m.onnx", 2**33 + 1))),
    "file over the cap": ("more memory", lambda folder: yv.load(hollow_file(folder / "m.onnx", 2**32 + 1))),
    "external weights": ("limit is 8589934592", lambda folder: external(folder, 2**31 + 1)),
    "external weights over the cap": ("more memory", lambda folder: external(folder, 2**30 + 1)),
    "weights that are not there": ("truncated", lambda _: yv.load(with_weights(declared(2**20, 2**20)))),
    "sparse weights": ("limit is 134217728", lambda _: yv.load(sparse(2**20, 2**20))),
    "node count": ("200000 nodes", lambda _: yv.load(nested_functions(30, 10))),
    "nested functions": ("32 deep", lambda _: yv.load(nested_functions(3000, 1))),
    "nested branches": ("32 deep", lambda _: yv.load(nested_branches(2000))),
    "rank of an input": ("1000 axes", lambda _: yv.load(make_model([], {"y": [1] * 1000}))),
    "rank of weights": ("100 axes", lambda _: yv.load(with_weights(declared(*[1] * 100)))),
    "rank of a result": ("limit is 24", lambda _: yv.load(single("Reshape", ONE, np.ones(60, int)))),
    "rank in TFLite": ("100 axes", lambda _: yv.load(tflite([1] * 100))),
    "tensor in TFLite": ("limit is 2147483647", lambda _: yv.load(tflite([2**20, 2**20]))),
    "tensor past any address": ("limit is 281474976710656", lambda _: yv.load(expand(2**40))),
    "tensor too large to run": ("limit for running", lambda _: run(expand(2**20))),
    "tensor too large to evaluate": ("limit for running", lambda _: run(expand(2**20), "evaluate")),
    "output over the limit": ("GiB", lambda _: run(expand(2**17))),
    "output over the cap": ("memory", lambda _: run(expand(2**15 + 1))),
    "evaluating over the cap": ("more memory", lambda _: run(expand(2**15 + 1), "evaluate")),
    "padding": ("limit for running", lambda _: run(single("Pad", ONE, np.array([0, 0, 2**19, 2**19] * 2)))),
    "constant of a shape": (
        "limit for running",
        lambda _: run(make_model([node("ConstantOfShape", ["s"], ["y"])], {}, constants={"s": [2**20] * 2})),
    ),
    "range": (
        "limit for running",
        lambda _: run(make_model([node("Range", "abc", ["y"])], {}, constants={"a": 0, "b": 2**40, "c": 1})),
    ),
}


def refusal(name, folder):
    try:
        CASES[name][1](folder)
    except Exception as error:
        return f"{'refused' if isinstance(error, yv.Error) else 'FAILED'}: {error!r}"
    return "FAILED: it was accepted"


if __name__ == "__main__":
    cap_memory()
    print(json.dumps({name: refusal(name, Path(sys.argv[1])) for name in CASES}))
