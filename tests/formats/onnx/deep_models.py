"""Models whose sizes, written out, would double with each block."""

import numpy as np

from tests.formats.onnx.models import make_model, node, noise

NUMBERS = {name: np.array([number]) for number, name in enumerate(["zero", "one", "two", "three"])}


def _stacked(block, count):
    nodes = []
    for number in range(count):
        for kind, inputs, output, attributes in block:
            ends = {"x": f"t{number}", "y": f"t{number + 1}"}
            names = [
                name if name in NUMBERS or name == "w" else ends.get(name, f"{name}{number}")
                for name in (*inputs.split(), output)
            ]
            nodes.append(node(kind, names[:-1], names[-1:], **attributes))
    weights = np.eye(2, dtype=np.float32)[:, :, None] * np.float32([0, 1, 0]) + 0.02 * noise(2, 2, 3)
    return make_model(nodes, {"t0": [1, 2, "T"]}, [f"t{count}"], {**NUMBERS, "w": weights})


def halves(count):
    """Blocks of `a, b = x.chunk(2, -1); cat([b, conv(a)], -1)`, as PyTorch exports them."""
    block = [
        ("Shape", "x", "length", {"start": 2}),
        ("Add", "length one", "more", {}),
        ("Div", "more two", "half", {}),
        ("Mul", "half two", "end", {}),
        ("Slice", "x zero half two", "a", {}),
        ("Slice", "x half end two", "b", {}),
        ("Conv", "a w", "mixed", {"pads": [1, 1]}),
        ("Concat", "b mixed", "y", {"axis": 2}),
    ]
    return _stacked(block, count)


def same_padding(count):
    """Strided convolutions that work out their own "same" padding."""
    block = [
        ("Shape", "x", "length", {"start": 2}),
        ("Cast", "length", "real", {"to": 1}),
        ("Cast", "two", "stride", {"to": 1}),
        ("Div", "real stride", "ratio", {}),
        ("Ceil", "ratio", "rounded", {}),
        ("Cast", "rounded", "cells", {"to": 7}),
        ("Sub", "cells one", "last", {}),
        ("Mul", "last two", "start", {}),
        ("Add", "start three", "stop", {}),
        ("Sub", "stop length", "lacking", {}),
        ("Max", "lacking zero", "total", {}),
        ("Div", "total two", "before", {}),
        ("Sub", "total before", "after", {}),
        ("Concat", "zero zero before zero zero after", "pads", {"axis": 0}),
        ("Pad", "x pads", "padded", {}),
        ("Conv", "padded w", "y", {"strides": [2]}),
    ]
    return _stacked(block, count)
