"""Cutting, joining, padding and gathering."""

from __future__ import annotations

from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ops.axes import normalize_axes, normalize_axis, show_shape
from ynncore.ops.indexing import BorderPad, Gather
from ynncore.ops.layout import Concatenate, Pad, Slice
from ynncore.ops.selection import GatherElements, GatherNd, Trilu
from ynncore.ops.shaping import Split
from ynnviz.formats.onnx.call import Call, converts, outputs

_ENDLESS = 2**31 - 1
"""Exporters write "to the end" as the largest int32 or int64."""


@converts("Concat")
def concat(call: Call) -> Value:
    return Concatenate(call.attribute("axis", 1))(*call.inputs)


@converts("Split")
def split(call: Call) -> tuple[Value, ...]:
    x, count = call.x, call.attribute("num_outputs", call.output_count)
    axis = normalize_axis(call.attribute("axis", 0), x.rank)
    sizes = call.sizes("split")
    require(
        (len(sizes) or count) == call.output_count, f"it needs {call.output_count} pieces, one per output."
    )
    if not sizes and call.opset >= 18:
        piece = build.ceil_div(x.shape[axis], count)
        sizes = (*(piece,) * (count - 1), build.dim(x.shape[axis] - piece * (count - 1)))
    return outputs(Split(axis, sizes or count), x)


def _bound(position: Dim, extent: Dim, low: Dim, high: Dim) -> Dim:
    """A start or an end, counted from the back if negative, and clamped."""
    if isinstance(position, int) and abs(position) >= _ENDLESS and not isinstance(extent, int):
        return high if position > 0 else build.dim(build.minimum(low, high))
    index = build.const(max(min(position, 2**62), -(2**62)) if isinstance(position, int) else position)
    return build.dim(build.clamp(build.select(index < 0, index + extent, index), low, high))


@converts("Slice")
def strided_slice(call: Call) -> Value:
    x, firsts = call.x, call.sizes("starts")
    axes = normalize_axes(call.integers("axes") or range(len(firsts)), x.rank)
    starts: list[Dim] = [0] * x.rank
    sizes, steps = list(x.shape), [1] * x.rank
    given = zip(axes, firsts, call.sizes("ends"), call.integers("steps") or [1] * len(axes), strict=True)
    for axis, first, last, step in given:
        require(step != 0, "a step cannot be 0.")
        extent = x.shape[axis]
        low, high = (0, extent) if step > 0 else (-1, extent - 1)
        start, end = _bound(first, extent, 0, high), _bound(last, extent, low, high)
        step = max(min(step, _ENDLESS), -_ENDLESS)
        count = build.ceil_div(end - start if step > 0 else start - end, abs(step))
        starts[axis], sizes[axis], steps[axis] = start, build.dim(build.maximum(count, 0)), step
    return Slice(tuple(starts), tuple(sizes), tuple(steps))(x)


@converts("Pad")
def pad(call: Call) -> Value:
    x, pads = call.x, call.sizes("pads" if call.opset > 1 else "paddings")
    axes = normalize_axes(call.integers("axes") or range(x.rank), x.rank)
    require(len(pads) == 2 * len(axes), f"{len(axes)} axes need twice as many pads, not {show_shape(pads)}.")
    padded = {axis: (pads[i], pads[len(axes) + i]) for i, axis in enumerate(axes)}
    amounts = tuple(padded.get(axis, (0, 0)) for axis in range(x.rank))
    if (mode := call.choice("mode", "constant", "edge", "reflect", "wrap")) != "constant":
        # Cropped cells are gone before the border is copied.
        cuts = tuple((build.dim(build.minimum(a, 0)), build.dim(build.minimum(b, 0))) for a, b in amounts)
        x = x if set(cuts) <= {(0, 0)} else Pad(cuts)(x)
        added = tuple((build.dim(build.maximum(a, 0)), build.dim(build.maximum(b, 0))) for a, b in amounts)
        return BorderPad(added, mode)(x)
    fill = call.operand("constant_value")
    if fill is None or 0 in fill.shape:
        return Pad(amounts, call.attribute("value", 0))(x)
    return Pad(amounts)(x, fill) if (value := call.scalar(fill)) is None else Pad(amounts, value)(x)


@converts("Gather", "GatherElements")
def gather(call: Call) -> Value:
    return (Gather if call.kind == "Gather" else GatherElements)(call.attribute("axis"))(*call.inputs)


@converts("GatherND")
def gather_nd(call: Call) -> Value:
    return GatherNd(call.attribute("batch_dims", 0))(*call.inputs)


@converts("Trilu")
def trilu(call: Call) -> Value:
    upper, k = bool(call.attribute("upper")), call.operand("k")
    diagonal = 0 if k is None else call.scalar(k)
    return Trilu(upper)(*call.inputs) if diagonal is None else Trilu(upper, diagonal)(call.x)
