"""Cutting, joining, padding and gathering."""

from __future__ import annotations

from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ops.common.axes import normalize_axes, normalize_axis, show_shape
from ynncore.ops.common.slicing import from_end, span
from ynncore.ops.movement.indexing import BorderPad, Gather, ReverseSequence
from ynncore.ops.movement.layout import Broadcast, Concatenate, Pad, Slice
from ynncore.ops.movement.selection import GatherElements, GatherNd, OneHot, Trilu
from ynncore.ops.movement.shaping import Split
from ynnviz.formats.onnx.call import NodeArguments, converts, outputs
from ynnviz.formats.onnx.tensors import element_type

_ENDLESS = 2**31 - 1
"""Exporters write "to the end" as the largest int32 or int64."""


@converts("Concat")
def concat(call: NodeArguments) -> Value:
    return Concatenate(call.attribute("axis", 1))(*call.inputs)


@converts("Split")
def split(call: NodeArguments) -> tuple[Value, ...]:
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


def _span(begin: Dim, end: Dim, step: int, extent: Dim) -> tuple[Dim, Dim, int]:
    """Python's rules, except that going backwards from before the first element starts at it."""
    require(step != 0, "a step cannot be 0.")

    def is_open(position: Dim, direction: int) -> bool:
        return isinstance(position, int) and position * direction >= _ENDLESS and not isinstance(extent, int)

    forwards = 1 if step > 0 else -1
    first, stop = None if is_open(begin, -forwards) else begin, None if is_open(end, forwards) else end
    if step < 0 and first is not None and first != -1:
        first = build.dim(build.maximum(from_end(first, extent), 0))
    return span(first, stop, forwards * min(abs(step), _ENDLESS), extent)


@converts("Slice")
def strided_slice(call: NodeArguments) -> Value:
    x, firsts = call.x, call.sizes("starts")
    axes = normalize_axes(call.integers("axes") or range(len(firsts)), x.rank)
    starts: list[Dim] = [0] * x.rank
    sizes, steps = list(x.shape), [1] * x.rank
    given = zip(axes, firsts, call.sizes("ends"), call.integers("steps") or [1] * len(axes), strict=True)
    for axis, first, last, step in given:
        starts[axis], sizes[axis], steps[axis] = _span(first, last, step, x.shape[axis])
    return Slice(tuple(starts), tuple(sizes), tuple(steps))(x)


@converts("Pad")
def pad(call: NodeArguments) -> Value:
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
def gather(call: NodeArguments) -> Value:
    return (Gather if call.kind == "Gather" else GatherElements)(call.attribute("axis"))(*call.inputs)


@converts("GatherND")
def gather_nd(call: NodeArguments) -> Value:
    return GatherNd(call.attribute("batch_dims", 0))(*call.inputs)


@converts("Trilu")
def trilu(call: NodeArguments) -> Value:
    upper, k = bool(call.attribute("upper")), call.operand("k")
    diagonal = 0 if k is None else call.scalar(k)
    return Trilu(upper)(*call.inputs) if diagonal is None else Trilu(upper, diagonal)(call.x)


@converts("EyeLike")
def eye_like(call: NodeArguments) -> Value:
    require(call.x.rank == 2, f"input {call.x} must be a matrix.")
    code, diagonal = call.attribute("dtype"), call.attribute("k")
    ones = Broadcast(call.x.shape)(scalar(1, call.x.dtype if code is None else element_type(code)))
    return Trilu(True, diagonal)(Trilu(False, diagonal)(ones))


@converts("OneHot")
def one_hot(call: NodeArguments) -> Value:
    (depth,) = call.sizes("depth")
    return OneHot(depth, call.attribute("axis"))(call.x, call.inputs[2])


@converts("ReverseSequence")
def reverse_sequence(call: NodeArguments) -> Value:
    return ReverseSequence(call.attribute("time_axis"), call.attribute("batch_axis"))(*call.inputs)
