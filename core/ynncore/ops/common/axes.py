"""Axis numbers and broadcasting, by NumPy's conventions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.stage import Array


def show_shape(shape: Iterable[Dim]) -> str:
    return f"[{','.join(map(str, shape))}]"


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for {rank} dimensions.")
    return axis % rank


def normalize_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    positions = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(positions)) != len(positions):
        raise ShapeError(f"axes {tuple(axes)} name one dimension twice.")
    return positions


def same_size(sizes: Iterable[Dim], message: str) -> Dim:
    """The size that all must equal; a known one if there is any."""
    first, *others = sorted(dict.fromkeys(sizes), key=lambda size: isinstance(size, Expr))
    for other in others:
        require(build.equal(first, other), message)
    return first


def broadcast_shape(*shapes: Sequence[Dim]) -> tuple[Dim, ...]:
    """Only a size known to be 1 broadcasts; symbolic ones must turn out equal."""
    rank = max(map(len, shapes))
    message = f"shapes {' and '.join(map(show_shape, shapes))} do not broadcast."
    columns = zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes), strict=True)
    return tuple(_broadcast_size(column, message) for column in columns)


def _broadcast_size(column: Sequence[Dim], message: str) -> Dim:
    sizes = [size for size in column if size != 1] or [1]
    fixed = list(dict.fromkeys(size for size in sizes if not isinstance(size, Expr)))
    if len(fixed) > 1:
        raise ShapeError(f"{message} Lined up from the right, {fixed[0]} meets {fixed[1]}, and neither is 1.")
    advice = (
        "A symbolic size is never stretched from 1, so declare it as 1 or repeat the data. "
        "For a model from a file, give its sizes to yv.load as shapes=."
    )
    return same_size(sizes, f"{message} {advice}")


def trailing(array: Array, indices: Sequence[Expr]) -> Sequence[Expr]:
    """The indices that an operand sees when it is broadcast."""
    return indices[len(indices) - array.rank :]


def require_broadcasts_to(shape: Sequence[Dim], target: Sequence[Dim], role: str) -> None:
    """Insist that an operand fits `target` without enlarging it."""
    message = f"{role} {show_shape(shape)} does not broadcast to {show_shape(target)}."
    require(len(shape) <= len(target), message)
    for size, wanted in zip(shape[::-1], target[::-1], strict=False):
        require(size == 1 or build.equal(size, wanted), message)


def flat_index(indices: Sequence[Dim], shape: Sequence[Dim]) -> Expr:
    """An element's position in row-major order."""
    flat = build.const(0)
    for index, extent in zip(indices, shape, strict=True):
        flat = flat * extent + index
    return flat


def unflat_index(flat: Expr, shape: Sequence[Dim]) -> list[Expr]:
    """The indices of the element at a row-major position."""
    indices = [flat // build.product(shape[axis + 1 :]) for axis in range(len(shape))]
    return [index % shape[axis] if axis else index for axis, index in enumerate(indices)]
