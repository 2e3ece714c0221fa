"""Which reductions are taken in blocks, so that their error does not grow with their length.

Each addition rounds at the size of the running total, so n equal float32 terms drift by up to n·2⁻²⁵ of
their sum. A long sum therefore starts afresh every `BLOCK_STEPS` additions, and the blocks' totals are
joined in float64.
"""

from __future__ import annotations

from functools import lru_cache

from ynncore.ir import build
from ynncore.ir.expr import Apply, Bitcast, Cast, Const, Expr, Op, Reduce, Reducer, Var
from ynncore.ir.traverse import map_children, walk
from ynncore.ir.types import DType

BLOCK_STEPS = 512
"""The most additions in a row to one accumulator. Their error is at most 1.5e-5 of Σ |term|."""
LONGEST_WHOLE_PRODUCT = 9 * 512
"""Up to this many terms, a product of two operands stays in its registers from start to end."""


def may_be_long(reduction: Reduce, terms: int | None = None) -> bool:
    """Whether it adds floats, and may have too many to take in one run. `terms` is their number, if known."""
    count = build.product(axis.size for axis in reduction.axes) if terms is None else terms
    most = LONGEST_WHOLE_PRODUCT if _is_product(reduction) else BLOCK_STEPS
    return build.const(count).limits[1] > most and _adds_floats(reduction.reducer)


def _is_product(reduction: Reduce) -> bool:
    return all(
        isinstance(term, Apply) and term.op is Op.MUL and term.operands[0] is not term.operands[1]
        for term in reduction.sources
    )


def _adds_floats(reducer: Reducer) -> bool:
    return any(
        isinstance(expr, Apply) and expr.dtype.is_float and expr.op in (Op.ADD, Op.SUB, Op.FMA)
        for expr in walk(*reducer.results)
    )


@lru_cache(maxsize=64)
def in_float64(reducer: Reducer) -> Reducer:
    """The same reducer with float64 wherever it has float32."""
    done: dict[Expr, Expr] = {}

    def widened(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = rebuilt(expr)
        return done[expr]

    def rebuilt(expr: Expr) -> Expr:
        match expr:
            case Var(name, None, DType.F32):
                return Var(name, None, DType.F64)
            case Const(value, DType.F32):
                return build.const(value, DType.F64)
            case Cast(value, DType.F32):
                return build.cast(widened(value), DType.F64)
            case Bitcast(value, dtype):
                same_bits = build.bitcast(build.cast(widened(value), value.dtype), dtype)
                return build.cast(same_bits, DType.F64) if dtype is DType.F32 else same_bits
        return map_children(expr, widened)

    def state(variables: tuple[Var, ...]) -> tuple[Var, ...]:
        return tuple(Var(each.name, None, widened(each).dtype) for each in variables)

    results, identities = tuple(map(widened, reducer.results)), tuple(map(widened, reducer.identities))
    return Reducer(reducer.name, state(reducer.left), state(reducer.right), results, identities)
