"""Broadcasting of symbolic sizes that are likely to be 1, which operators never do by themselves."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ynncore.graph.node import Value, symbols_in
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.traverse import resolve
from ynncore.ops.dynamic.reading import Stretch

_LONG = 1 << 12


def stretched(
    operands: Sequence[Value],
    may_be_one: Callable[[Dim], bool] = lambda size: False,
    beside: Sequence[Dim] = (),
    kept: int = 0,
) -> list[Value]:
    """The operands, with each size that is usually 1, or `may_be_one`, stretched to the size that it meets.

    They also meet the shape `beside`. The last `kept` axes take no part.
    """
    given = [*(x.shape for x in operands), beside]
    rank = max(map(len, given))
    shapes = [[*(1,) * (rank - len(shape)), *shape] for shape in given]
    for axis in range(rank - kept):
        sizes = list(dict.fromkeys(shape[axis] for shape in shapes if shape[axis] != 1))
        if len(sizes) < 2:
            continue
        long = [size for size in sizes if not _is_usually_one(size)] or sizes[:1]
        whole, *others = sorted(long, key=lambda size: isinstance(size, Expr))
        is_open = any(map(may_be_one, sizes))
        # A fixed size is the result's. Otherwise that is the first size that is not 1.
        for other in others if is_open and isinstance(whole, Expr) else ():
            whole = build.dim(build.select(build.equal(whole, 1), other, whole))
        for shape in shapes:
            if shape[axis] != 1 and (is_open or shape[axis] not in long):
                shape[axis] = whole
    targets = (tuple(shape[rank - x.rank :]) for x, shape in zip(operands, shapes, strict=False))
    return [x if shape == x.shape else Stretch(shape)(x) for x, shape in zip(operands, targets, strict=True)]


def _is_usually_one(size: Dim) -> bool:
    """Whether it is 1 where all symbols are large, as is the length of `x[:1]`: min(N, 1)."""
    return resolve(size, dict.fromkeys(symbols_in([size]), _LONG)) == 1
