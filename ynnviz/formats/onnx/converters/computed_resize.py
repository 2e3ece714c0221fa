"""The scales and regions of a Resize as fractions of symbols, where they come from data."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.graph.checks import require
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Op
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import show_shape
from ynncore.ops.spatial.resize import Ratio
from ynnviz.formats.onnx.call import NodeArguments

_DENOMINATOR = 720_720
"""Every number up to 16 divides it, so the float nearest to a simple fraction gives that fraction."""


def ratios(call: NodeArguments, name: str) -> tuple[Ratio, ...]:
    """An operand's floats. Each that is not constant is a number of parts of one large denominator."""
    if (value := call.operand(name)) is None or call.is_constant(name):
        return call.numbers(name)
    numbers = call.formulas(value)
    parts = (_whole(build.apply(Op.ROUND, build.cast(each, DType.F64) * _DENOMINATOR)) for each in numbers)
    bind = call.data_sizes.bind_signed if name == "roi" else call.data_sizes.bind
    pairs = zip(numbers, bind(name, parts), strict=True)
    return tuple(each.value if isinstance(each, Const) else (part, _DENOMINATOR) for each, part in pairs)


def _whole(number: Expr) -> Expr:
    return build.cast(build.cast(number, DType.I64), INDEX)


def scaled_sizes(call: NodeArguments, old: Sequence[Dim]) -> tuple[Dim, ...]:
    """The sizes that computed scales give."""
    value = call.operand("scales")
    assert value is not None
    scales = call.formulas(value)
    require(len(scales) == len(old), f"{show_shape(old)} needs {len(old)} scales, not {len(scales)}.")
    lengths = (
        size
        if isinstance(scale, Const) and scale.value == 1
        else _whole(build.cast(build.const(size), DType.F32) * scale)
        for size, scale in zip(old, scales, strict=True)
    )
    return call.data_sizes.bind("size", lengths)


def keeping_aspect(
    old: Sequence[Dim], wanted: Sequence[Dim], fits_inside: bool
) -> tuple[tuple[Dim, ...], tuple[Ratio, ...]]:
    """The sizes and scales when all axes take the least scale that `wanted` asks, or the greatest."""
    up, down = build.const(wanted[0]), build.const(old[0])
    for new, size in zip(wanted[1:], old[1:], strict=True):
        takes_over = new * down < up * size if fits_inside else new * down > up * size
        up, down = build.select(takes_over, new, up), build.select(takes_over, size, down)
    sizes = tuple(build.dim((2 * size * up + down) // (2 * down)) for size in old)
    return sizes, ((build.dim(up), build.dim(down)),) * len(old)
