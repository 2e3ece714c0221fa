"""Sparing a convolution the products with its padding, which a wide dilation or a small picture make many.

A *tap* is one position of the filter along one axis. It is *live* at the outputs where it reads the input.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ynncore.counts import ceil_div
from ynncore.graph.node import Node, Value, constant
from ynncore.ir.expr import Op
from ynncore.ir.types import Data, DType
from ynncore.ops.movement.layout import Pad
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.quantized.wrapper import Quantized, unwrapped
from ynncore.passes.rebuild import derive
from ynncore.passes.rule import Obstacle, Outcome, rule

_MOST_WORK_SHARE = 0.8
"""With more of its work left, a filter gains less from being split than adding its parts up costs."""
_WINOGRAD_SHARE = 0.5
"""About what Winograd's algorithm leaves of a part's time."""
_LEAST_TERMS = 64
"""Each part is stored once, which is cheap only beside a sum of this many products."""
_LEAST_SPARED_PRODUCTS = 1 << 20
"""Fewer take less time than starting the parts' kernels."""


@dataclass(frozen=True)
class _Slide:
    """How `conv`'s filter moves along its spatial axis number `place`. The sizes on that axis are known."""

    conv: Conv
    x: Value
    weights: Value
    place: int
    size: int
    outputs: int
    before: int

    @property
    def axis(self) -> int:
        return self.conv.spatial_axes(self.x)[self.place]

    @property
    def taps(self) -> range:
        return range(self._filter.shape[self.axis])

    @property
    def live_taps(self) -> list[int]:
        return [tap for tap in self.taps if self.live_outputs(tap)]

    def live_outputs(self, tap: int) -> range:
        start, stride = self._cell(0, tap), self.conv.strides[self.place]
        return range(max(ceil_div(-start, stride), 0), min(ceil_div(self.size - start, stride), self.outputs))

    def part(self, taps: range, outputs: range) -> tuple[Conv, Value]:
        """The operator and filter that give what some taps add to some outputs. Its padding may crop."""
        window = [self.weights.shape[axis] for axis in self.conv.spatial_axes(self.x)]
        amounts = list(self.conv.amounts(self.x, window))
        first, last = self._cell(outputs[0], taps[0]), self._cell(outputs[-1], taps[-1])
        amounts[self.place] = (-first, last + 1 - self.size)
        data = self._filter[(*(slice(None),) * self.axis, slice(taps.start, taps.stop))]
        weights = constant(data, self.weights.name, self.weights.type.quantization)
        return replace(self.conv, padding=tuple(amounts)), weights

    @property
    def _filter(self) -> Data:
        assert self.weights.data is not None
        return self.weights.data

    def _cell(self, output: int, tap: int) -> int:
        return output * self.conv.strides[self.place] + tap * self.conv.dilations[self.place] - self.before


def _slides(node: Node) -> Iterator[_Slide]:
    """One for each axis of known size, if the node is a convolution with a constant filter."""
    conv = unwrapped(node.operator)
    if not isinstance(conv, Conv) or isinstance(conv, Deconv) or node.inputs[1].data is None:
        return
    x, weights = node.inputs[:2]
    axes = conv.spatial_axes(x)
    amounts = conv.amounts(x, [weights.shape[axis] for axis in axes])
    for place, axis in enumerate(axes):
        match x.shape[axis], node.outputs[0].shape[axis], amounts[place][0]:
            case int(size), int(outputs), int(before):
                yield _Slide(conv, x, weights, place, size, outputs, before)


def _not_finite(node: Node) -> Obstacle | None:
    weights = node.inputs[1]
    if weights.data is None or not weights.dtype.is_float or np.isfinite(weights.data).all():
        return None
    return Obstacle(node, "spared its padding", "a weight is infinite or NaN, which times zero is NaN")


@rule(Conv, Quantized)
def trim_filter(node: Node) -> Outcome:
    """conv(x, w) -> conv(x, w without the outer taps that only ever read padding)"""
    for slide in _slides(node):
        if slide.conv.groups > 1 and max(slide.conv.dilations) == 1:
            continue  # Little to spare, and sparse code takes depthwise filters only in their usual sizes.
        live, quantization = slide.live_taps, slide.weights.type.quantization
        if quantization is not None and (quantization.block or quantization.axis == slide.axis):
            continue
        if live and (kept := range(live[0], live[-1] + 1)) != slide.taps:
            conv, weights = slide.part(kept, range(slide.outputs))
            operator = replace(node.operator, operator=conv) if isinstance(node.operator, Quantized) else conv
            return _not_finite(node) or derive(node, (slide.x, weights, *node.inputs[2:]), operator).outputs
    return None


@rule(Conv)
def split_filter(node: Node) -> Outcome:
    """conv(x, w) -> Σ pad(conv(x, one tap of w) where that reads no padding), if much work is spared"""
    slide = next((each for each in _slides(node) if _is_worth_splitting(each, node.outputs[0])), None)
    if slide is None:
        return None
    if obstacle := _not_finite(node):
        return obstacle
    y = reduce(Math(Op.ADD), (_added_by(slide, tap, node) for tap in slide.live_taps))
    for bias in node.inputs[2:]:
        y = Math(Op.ADD)(y, slide.conv.per_channel(bias, y))
    return y


def _is_worth_splitting(slide: _Slide, y: Value) -> bool:
    """Narrower floats would be rounded once for each part."""
    if y.dtype is not DType.F32 or len(slide.live_taps) < 2:
        return False
    live_share = sum(len(slide.live_outputs(tap)) for tap in slide.taps) / (len(slide.taps) * slide.outputs)
    work_share = _WINOGRAD_SHARE * live_share if _leaves_winograd(slide) else live_share
    terms = math.prod(size for size in slide.weights.shape[1:] if isinstance(size, int))
    results = math.prod(size for size in y.shape if isinstance(size, int))
    return (
        work_share <= _MOST_WORK_SHARE
        and terms >= _LEAST_TERMS * len(slide.taps)
        and (1 - work_share) * terms * results >= _LEAST_SPARED_PRODUCTS
    )


def _leaves_winograd(slide: _Slide) -> bool:
    """Whether each part of a 3-D filter is a plain 3×3 one, which the scheduler has a fast algorithm for."""
    conv = slide.conv
    cells = (slide.weights.shape[axis] for axis in conv.spatial_axes(slide.x))
    others = list(zip(cells, conv.strides, conv.dilations, strict=True))
    del others[slide.place]
    return conv.groups == 1 and others == [(3, 1, 1)] * 2


def _added_by(slide: _Slide, tap: int, node: Node) -> Value:
    outputs = slide.live_outputs(tap)
    conv, weights = slide.part(range(tap, tap + 1), outputs)
    part = conv(slide.x, weights, name=f"{node.name}.tap{tap}")
    if len(outputs) == slide.outputs:
        return part
    rest = (outputs.start, slide.outputs - outputs.stop)
    return Pad(tuple(rest if axis == slide.axis else (0, 0) for axis in range(part.rank)))(part)
