"""Small ONNX models with branches, loops and sizes from data."""

import numpy as np
from onnx import TensorProto, helper

from tests.formats.onnx.models import make_model, node, noise

TRUE, ZERO, ONE = np.array(True), np.array(0), np.array(1)


def subgraph(nodes, inputs, outputs):
    """The inputs "i" and "go" are a loop's counter and condition."""
    scalars = {"i": TensorProto.INT64, "go": TensorProto.BOOL}

    def declare(name):
        if name in scalars:
            return helper.make_tensor_value_info(name, scalars[name], ())
        return helper.make_empty_tensor_value_info(name)

    return helper.make_graph(nodes, "inner", list(map(declare, inputs)), list(map(declare, outputs)))


def branch(condition, then, otherwise, outputs=("y",), name="choice"):
    """Each side is a list of nodes, the last of which gives the results."""
    sides = (subgraph(nodes, [], nodes[-1].output) for nodes in (then, otherwise))
    return node(
        "If", [condition], outputs, name, **dict(zip(("then_branch", "else_branch"), sides, strict=True))
    )


def loop(inputs, nodes, state, results, outputs, condition="go", name="steps"):
    """`state` names the body's inputs after the counter and the condition, and `results` its outputs."""
    goes_on = node("Identity", [condition], [f"{name}_goes_on"])
    body = subgraph([*nodes, goes_on], ["i", "go", *state], [*goes_on.output, *results])
    return node("Loop", inputs, outputs, name, body=body)


def positives_or_all():
    """The branches' results differ in length, and one's length comes from the data."""
    then = [node("Greater", ["x", "zero"], ["mask"]), node("Compress", ["x", "mask"], ["kept"])]
    nodes = [branch("c", then, [node("Neg", ["x"], ["negated"])], ["z"]), node("Exp", ["z"], ["y"])]
    return make_model(nodes, {"x": ("N",), "c": TRUE}, constants={"zero": np.float32(0)})


def recurrence():
    """n steps of a dense layer, which gives its last state and all states."""
    nodes = [
        node("MatMul", ["h", "w"], ["product"], "mix"),
        node("Tanh", ["product"], ["next"], "squash"),
        node("Identity", ["next"], ["row"]),
    ]
    steps = loop(["n", "", "x"], nodes, ["h"], ["next", "row"], ["y", "all"])
    return make_model([steps], {"x": ("N", 8), "n": ONE}, ("y", "all"), {"w": noise(8, 8)})


def growing():
    """Appends twice the last element, until that passes a limit."""
    nodes = [
        node("Slice", ["list", "last", "end"], ["tail"]),
        node("Add", ["tail", "tail"], ["twice"]),
        node("Concat", ["list", "twice"], ["longer"], axis=0),
        node("Less", ["twice", "limit"], ["small"]),
    ]
    steps = loop(["", "yes", "x"], nodes, ["list"], ["longer"], ["y"], "small")
    constants = {"last": np.array([-1]), "end": np.array([2**62]), "yes": TRUE}
    return make_model([steps], {"x": ("N",), "limit": ()}, constants=constants)


def repeated_rows():
    """As PyTorch exports repeat_interleave: row i of x, counts[i] times."""
    nodes = [
        node("SequenceAt", ["rows", "i"], ["row"]),
        node("SequenceAt", ["times", "i"], ["count"]),
        node("Concat", ["count", "one"], ["shape"], axis=0),
        node("Expand", ["row", "shape"], ["copies"]),
        node("SequenceInsert", ["so_far", "copies"], ["more"]),
    ]
    outer = [
        node("SplitToSequence", ["x"], ["rows"]),
        node("SplitToSequence", ["counts"], ["times"]),
        node("SequenceLength", ["rows"], ["n"]),
        node("SequenceEmpty", [], ["none"]),
        loop(["n", "yes", "none"], nodes, ["so_far"], ["more"], ["all"]),
        node("ConcatFromSequence", ["all"], ["y"], axis=0),
    ]
    model = make_model(
        outer, {"x": ("N", 3), "counts": ("N",)}, constants={"one": np.array([1]), "yes": TRUE}
    )
    model.graph.input[1].type.tensor_type.elem_type = TensorProto.INT64
    return model


def nested():
    """A branch in a loop in a branch, which read a tensor and a size from the outermost graph."""
    odd = [
        node("Cast", ["length"], ["amount"], to=TensorProto.FLOAT),
        node("Add", ["s", "amount"], ["added"]),
    ]
    inner = [
        node("Mod", ["i", "two"], ["parity"]),
        node("Equal", ["parity", "one"], ["is_odd"]),
        branch("is_odd", odd, [node("Mul", ["s", "x"], ["scaled"])], ["next"], "inner"),
    ]
    then = [loop(["n", "", "x"], inner, ["s"], ["next"], ["looped"])]
    nodes = [node("Size", ["x"], ["length"]), branch("c", then, [node("Abs", ["x"], ["plain"])])]
    return make_model(nodes, {"x": ("N",), "n": ONE, "c": TRUE}, constants={"one": ONE, "two": np.array(2)})


def best_boxes():
    """A detector's post-processing: a threshold, the best few, and suppression."""
    nodes = [
        node("Greater", ["scores", "least"], ["mask"]),
        node("NonZero", ["mask"], ["found"], "found"),
        node("Transpose", ["found"], ["places"]),
        node("GatherND", ["scores", "places"], ["high"]),
        node("GatherND", ["boxes", "places"], ["candidates"]),
        node("Shape", ["high"], ["count"]),
        node("Min", ["count", "most"], ["k"]),
        node("TopK", ["high", "k"], ["top", "order"], "best"),
        node("Gather", ["candidates", "order"], ["ranked"]),
        node("Unsqueeze", ["ranked", "first"], ["batch"]),
        node("Unsqueeze", ["top", "first_two"], ["batch_scores"]),
        node("NonMaxSuppression", ["batch", "batch_scores", "most", "overlap"], ["chosen"], "suppress"),
        node("Gather", ["chosen", "two"], ["kept"], axis=1),
        node("Gather", ["ranked", "kept"], ["y"]),
    ]
    constants = {"least": np.float32(0.5), "overlap": np.float32([0.3]), "most": [20], "two": 2}
    constants |= {"first": [0], "first_two": [0, 1]}
    return make_model(nodes, {"boxes": ("N", 4), "scores": ("N",)}, ("y", "count"), constants)


def _boxes(count, shift=0.5):
    return {"boxes": noise(count, 4), "scores": noise(count) + np.float32(shift)}


CASES = {
    positives_or_all: [{"x": noise(n), "c": np.array(c)} for n in (7, 0, 3) for c in (True, False)],
    recurrence: [{"x": noise(rows, 8), "n": np.array(n)} for rows, n in ((2, 5), (3, 1), (2, 9))],
    growing: [{"x": np.float32(x), "limit": np.array(n, np.float32)} for x, n in (([1], 5e3), ([3, 2], 1))],
    repeated_rows: [{"x": noise(len(c), 3), "counts": np.array(c)} for c in ([2, 0, 3], [1], [4, 1, 1, 2])],
    nested: [{"x": noise(m), "n": np.array(n), "c": np.array(n > 0)} for m, n in ((4, 5), (2, 0), (6, 2))],
    best_boxes: [_boxes(60), _boxes(9), _boxes(5, -9), _boxes(60, 1)],
}
"""Each model, with feeds that take it different ways."""
