"""Random numbers."""

from __future__ import annotations

import zlib

from ynncore.graph.node import Value
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.statistics.random import Multinomial, RandomNormal, RandomUniform
from ynnviz.formats.onnx.call import NodeArguments, converts
from ynnviz.formats.onnx.tensors import element_type


def _seed(call: NodeArguments) -> float:
    """A node with no seed gets one from its output's name. It fits a float32, so it survives saving."""
    return float(call.attribute("seed", zlib.crc32(repr(call.output_names).encode()) % 2**24))


def _dtype(call: NodeArguments) -> DType:
    code = call.attribute("dtype")
    return call.x.dtype if code is None else element_type(code)


@converts("RandomUniform", "RandomUniformLike")
def uniform(call: NodeArguments) -> Value:
    shape = call.x.shape if call.inputs else call.attribute("shape")
    return RandomUniform(shape, _seed(call), call.attribute("low"), call.attribute("high"), _dtype(call))()


@converts("RandomNormal", "RandomNormalLike")
def normal(call: NodeArguments) -> Value:
    shape = call.x.shape if call.inputs else call.attribute("shape")
    return RandomNormal(shape, _seed(call), call.attribute("mean"), call.attribute("scale"), _dtype(call))()


@converts("Bernoulli")
def bernoulli(call: NodeArguments) -> Value:
    """The function that ONNX gives for it draws 1 with probability 1 − p, against its own description."""
    chance = converted(call.x, call.x.dtype.arithmetic)
    drawn = RandomUniform(chance.shape, _seed(call), dtype=chance.dtype)()
    return converted(Math(Op.LT)(drawn, chance), _dtype(call))


@converts("Multinomial")
def multinomial(call: NodeArguments) -> Value:
    return Multinomial(call.attribute("sample_size"), _seed(call), _dtype(call))(call.x)
