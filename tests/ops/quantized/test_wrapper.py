"""Operators without products, on quantized tensors."""

import numpy as np
import pytest

from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.movement.indexing import BorderPad
from ynncore.ops.movement.layout import Pad, Transpose
from ynncore.ops.movement.selection import Trilu
from ynncore.ops.movement.shaping import DepthToSpace
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.quantized.convert import Dequantize, Quantize
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.ops.spatial.pooling import AveragePool, MaxPool

SOURCE = Quantization(0.25, 37)
AMOUNTS = ((0, 0), (1, 2), (0, 1), (0, 0))


@pytest.mark.parametrize("target", [SOURCE, Quantization(0.4, -9)], ids=str)
@pytest.mark.parametrize(
    ("operator", "on_integers"),
    [
        (Transpose((0, 2, 3, 1)), True),
        (DepthToSpace(2), True),
        (Pad(AMOUNTS), True),
        (Pad(AMOUNTS, 1.5), True),
        (Pad(AMOUNTS, -np.inf), True),
        (BorderPad(AMOUNTS, "edge"), True),
        (MaxPool((2, 1), (1, 1), "same", window=(3, 3)), True),
        (Reduction(Op.MIN, (1,)), True),
        (Reduction(Op.ADD, (1,)), False),
        (AveragePool((2, 2), (1, 1), "same", window=(2, 2)), False),
        (Trilu(), False),
    ],
    ids=lambda parameter: getattr(parameter, "label", ""),
)
def test_results_are_those_of_the_float_operator(run, operator, on_integers, target):
    x = Value(TensorType(DType.I8, (2, 5, 3, 4), SOURCE), "x")
    y = Quantized(operator, target, low=-20.0)(x)
    expected = Quantize(target, low=-20.0)(operator(Dequantize()(x)))
    levels = np.random.default_rng(0).integers(-128, 128, x.shape, np.int8)
    np.testing.assert_array_equal(*run(Graph({"y": y, "expected": expected}), [levels]))
    (core,) = (
        node for node in y.producer.signature.decomposition.nodes if type(node.operator) is type(operator)
    )
    assert core.inputs[0].dtype is (DType.I8 if on_integers else DType.F32)
