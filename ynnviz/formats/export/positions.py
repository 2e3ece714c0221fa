"""Rules for the operators that read or write at positions that are data."""

from __future__ import annotations

from typing import Any

from ynncore.graph.node import Node
from ynncore.ir.types import DType
from ynncore.ops.movement.scatter import ScatterElements, ScatterNd
from ynncore.ops.spatial.regions import MaxRoiPool, RoiAlign
from ynncore.ops.spatial.sampling import GridSample
from ynnviz.formats.export.movement import channels_first, in_layout
from ynnviz.formats.export.rules import exports, on_plain_floats
from ynnviz.formats.export.wires import Wire, apply, cast


@exports(ScatterElements, ScatterNd)
def _scatter(
    operator: ScatterElements | ScatterNd, node: Node, x: Wire, indices: Wire, updates: Wire
) -> Wire | None:
    """ONNX Runtime shares the updates of a ScatterND among threads, so it may lose some that collide."""
    is_elements = isinstance(operator, ScatterElements)
    if operator.reduction != "none" and not (
        is_elements and x.dtype is DType.F32 and operator.reduction != "mean"
    ):
        return None
    options: dict[str, Any] = {"axis": operator.axis} if isinstance(operator, ScatterElements) else {}
    kind, positions = "ScatterElements" if is_elements else "ScatterND", cast(indices, DType.I64)
    return apply(kind, x, positions, updates, shape=x.shape, reduction=operator.reduction, **options)


@exports(GridSample)
def _grid_sample(operator: GridSample, node: Node, x: Wire, grid: Wire) -> Wire | None:
    if not on_plain_floats(node) or x.rank not in ((4,) if operator.mode == "cubic" else (4, 5)):
        return None  # ONNX Runtime has no others
    options: dict[str, Any] = {"padding_mode": operator.outside, "align_corners": int(operator.align_corners)}
    first = operator.channels_first
    wide = (channels_first(cast(x, DType.F32), first), cast(grid, DType.F32))
    return cast(in_layout(node, first, "GridSample", *wide, mode=operator.mode, **options), x.dtype)


@exports(RoiAlign)
def _roi_align(operator: RoiAlign, node: Node, x: Wire, boxes: Wire, pictures: Wire) -> Wire:
    return apply(
        "RoiAlign",
        x,
        boxes,
        cast(pictures, DType.I64),
        shape=node.outputs[0].shape,
        output_height=operator.size[0],
        output_width=operator.size[1],
        spatial_scale=float(operator.scale),
        sampling_ratio=operator.samples,
        mode=operator.mode,
        coordinate_transformation_mode="half_pixel" if operator.aligned else "output_half_pixel",
    )


@exports(MaxRoiPool)
def _max_roi_pool(operator: MaxRoiPool, node: Node, x: Wire, boxes: Wire) -> Wire:
    options: dict[str, Any] = {"pooled_shape": operator.size, "spatial_scale": float(operator.scale)}
    return apply("MaxRoiPool", x, boxes, shape=node.outputs[0].shape, **options)
