"""Cutting a long reduction's axes into blocks, in each of which an accumulator takes few steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Var
from ynncore.ir.long_sums import BLOCK_STEPS
from ynncore.ir.symbolic_bounds import is_size


def block_sizes(extents: Sequence[tuple[Var, Expr]], widths: Mapping[Var, int]) -> dict[Var, Dim]:
    """The cells in one block, for each axis that has to be cut. Both list the outermost axis first.

    One step covers `widths[axis]` cells of an axis whose lanes keep partial results, and one of any other.
    The sizes depend on the extents alone, never on the threads.
    """
    sizes: dict[Var, Dim] = {}
    steps_inside: Dim = 1
    for axis, extent in reversed(extents):
        width = widths.get(axis, 1)
        steps = build.ceil_div(extent, width)
        allowed = build.dim(BLOCK_STEPS // build.maximum(steps_inside, 1))
        if not build.is_true(build.const(steps) <= allowed):
            if isinstance(steps, int) and isinstance(allowed, int):
                allowed = _even_share(steps, allowed)
            sizes[axis] = allowed * width
        steps = build.minimum(steps, allowed) if is_size(build.const(steps)) else allowed
        steps_inside = build.dim(build.minimum(steps_inside * steps, BLOCK_STEPS))
    return dict(reversed(sizes.items()))


def _even_share(steps: int, most: int) -> int:
    """A block that is nearly as long as it may be and leaves no tail, if there is one."""
    return next((size for size in range(most, most // 3, -1) if steps % size == 0), most)
