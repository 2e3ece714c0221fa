"""Index arithmetic in canonical form.

An index is a polynomial whose factors are variables, symbols and whatever cannot be multiplied out
(quotients, remainders, minima). Equal polynomials are one object, which is how shapes are compared and
how an address is split into the parts that each loop changes.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ynncore.ir import printer
from ynncore.ir.expr import Apply, Const, Expr, Monomial, Op, Sum, Var
from ynncore.ir.types import INDEX

Terms = dict[Monomial, int]
"""Coefficients by monomial; the empty monomial holds the constant."""
_MOST_ATTEMPTS = 32
"""In one proof. Each minimum in a sum offers two ways on, so the ways double with each."""
_LONG = 120
"""The length past which an expression is neither printed to order it nor searched for proofs."""


@lru_cache(maxsize=4096)
def number(value: int) -> Expr:
    return Const(value, INDEX)


def terms_of(expr: Expr) -> Terms:
    if isinstance(expr, Sum):
        terms = dict(expr.terms)
        if expr.offset:
            terms[()] = expr.offset
        return terms
    if isinstance(expr, Const):
        return {(): expr.value} if expr.value else {}
    return {(expr,): 1}


def from_terms(terms: Terms) -> Expr:
    terms = _rejoin_remainders({factors: c for factors, c in terms.items() if c})
    offset = terms.pop((), 0)
    if not terms:
        return number(offset)
    ordered = list(terms.items())
    if len(ordered) > 1:
        ordered.sort(key=lambda term: (-term[1], [_rank(factor) for factor in term[0]]))
    elif not offset and ordered[0][1] == 1 and len(ordered[0][0]) == 1:
        return ordered[0][0][0]
    return Sum(tuple(ordered), offset)


def _rank(factor: Expr) -> str:
    """An order that is the same in every process."""
    notes = vars(factor)
    if "rank" not in notes:
        if factor.length <= _LONG:
            notes["rank"] = printer.show(factor)
        else:  # written out, shared parts would be repeated without bound
            names = {child: _rank(child) for child in factor.children}
            notes["rank"] = hashlib.sha256(printer.show(factor, names).encode()).hexdigest()
    return str(notes["rank"])


def _times(left: Terms, right: Terms) -> Terms:
    result: Terms = {}
    for a, a_coefficient in left.items():
        for b, b_coefficient in right.items():
            factors = tuple(sorted(a + b, key=_rank)) if a and b else a or b
            result[factors] = result.get(factors, 0) + a_coefficient * b_coefficient
    return result


def _accumulate(into: Terms, terms: Terms, scale: int = 1) -> Terms:
    for factors, coefficient in terms.items():
        into[factors] = into.get(factors, 0) + coefficient * scale
    return into


def _rejoin_remainders(terms: Terms) -> Terms:
    """k·(a % d) + k·d·(a // d) -> k·a"""
    if len(terms) < 2:
        return terms
    for factors, coefficient in terms.items():
        for position, factor in enumerate(factors):
            if isinstance(factor, Apply) and factor.op is Op.MOD:
                dividend, divisor = factor.operands
                scale = {factors[:position] + factors[position + 1 :]: coefficient}
                whole = _times(_times(scale, terms_of(divisor)), terms_of(floordiv(dividend, divisor)))
                if whole and all(terms.get(key) == value for key, value in whole.items()):
                    rest = {key: c for key, c in terms.items() if key not in whole and key != factors}
                    _accumulate(rest, _times(scale, terms_of(dividend)))
                    return _rejoin_remainders({key: c for key, c in rest.items() if c})
    return terms


def add(left: Expr, right: Expr, scale: int = 1) -> Expr:
    """left + scale·right"""
    if isinstance(right, Const) and not right.value:
        return left
    return from_terms(_accumulate(terms_of(left), terms_of(right), scale))


def multiply(left: Expr, right: Expr) -> Expr:
    return from_terms(_times(terms_of(left), terms_of(right)))


def polynomial(terms: Iterable[tuple[Iterable[Expr], int]], offset: int = 0) -> Expr:
    """offset + Σ coefficient·Π factors, for factors that may be polynomials themselves."""
    total: Terms = {(): offset}
    for factors, coefficient in terms:
        term: Terms = {(): coefficient}
        for factor in factors:
            term = _times(term, terms_of(factor))
        _accumulate(total, term)
    return from_terms(total)


def content(expr: Expr) -> int:
    """The largest integer known to divide the value; 0 for the value 0."""
    if isinstance(expr, Apply) and expr.op in (Op.MIN, Op.MAX):
        return math.gcd(*map(content, expr.operands))
    return math.gcd(*terms_of(expr).values())


def linear_in(expr: Expr, variable: Expr) -> tuple[Expr, Expr] | None:
    """(slope, rest) with expr = slope·variable + rest, if neither depends on the variable."""
    slope: Terms = {}
    rest: Terms = {}
    for factors, coefficient in terms_of(expr).items():
        dependent = [factor for factor in factors if variable in factor.free]
        if not dependent:
            rest[factors] = coefficient
        elif dependent == [variable]:
            slope[tuple(factor for factor in factors if factor is not variable)] = coefficient
        else:
            return None
    return from_terms(slope), from_terms(rest)


def _without(factors: Monomial, divisor: Monomial) -> Monomial | None:
    remaining = list(factors)
    for factor in divisor:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


def _divide(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """(quotient, rest) with dividend = quotient·divisor + rest, taking out the terms that divide."""
    below, rest = terms_of(divisor), terms_of(dividend)
    quotient: Terms = {}
    lead = max(below, key=len)
    for factors in sorted(rest, key=len, reverse=True):
        coefficient, remaining = rest[factors], _without(factors, lead)
        if remaining is None or not coefficient:
            continue
        if not factors or coefficient % below[lead] == 0:
            step = {remaining: coefficient // below[lead]}
            _accumulate(quotient, step)
            _accumulate(rest, _times(step, below), -1)
    return from_terms(quotient), from_terms(rest)


def is_nonnegative(expr: Expr) -> bool:
    """Whether the value provably is 0 or more, given that each variable is below its extent."""
    return _proves_nonnegative(expr, iter(range(_MOST_ATTEMPTS)))


def _proves_nonnegative(expr: Expr, attempts: Iterator[int]) -> bool:
    if expr.limits[0] >= 0:
        return True
    if expr.limits[1] < 0 or expr.length > _LONG or next(attempts, None) is None:
        return False
    for factors, coefficient in terms_of(expr).items():
        for position, factor in enumerate(factors):
            others = factors[:position] + factors[position + 1 :]
            if coefficient > 0 or any(other.limits[0] < 0 for other in others):
                continue
            for ceiling in _ceilings(factor):
                swap = polynomial([((*others, ceiling), coefficient), (factors, -coefficient)])
                if _proves_nonnegative(add(expr, swap), attempts):
                    return True
            if _ceilings(factor):
                return False
    return False


def _ceilings(factor: Expr) -> tuple[Expr, ...]:
    match factor:
        case Var(_, Expr() as bound) | Apply(Op.MOD, (_, bound)) if not isinstance(bound, Const):
            return (add(bound, number(-1)),)
        case Apply(Op.MIN, operands):
            return operands
    return ()


def _is_below(value: Expr, bound: Expr) -> bool:
    return value.limits[0] >= 0 and is_nonnegative(add(add(bound, value, -1), number(-1)))


def _coarsen(rest: Expr, divisor: Expr) -> tuple[int, Expr, Expr] | None:
    """(g, high, low) with rest = g·high + low and 0 <= low < g, for a factor g of the divisor."""
    terms, whole = terms_of(rest), content(divisor)
    for g in sorted({math.gcd(c, whole) for factors, c in terms.items() if factors} - {1}, reverse=True):
        high, low = _divide(rest, number(g))
        if low.limits[0] >= 0 and low.limits[1] < g:
            return g, high, low
    return None


@lru_cache(maxsize=4096)
def floordiv(dividend: Expr, divisor: Expr) -> Expr:
    if isinstance(divisor, Const) and divisor.value <= 0:
        return floordiv(add(number(0), dividend, -1), number(-divisor.value)) if divisor.value else divisor
    quotient, rest = _divide(dividend, divisor)
    if rest is number(0) or _is_below(rest, divisor):
        return quotient
    if isinstance(divisor, Const):
        low, high = rest.limits
        if math.isfinite(high - low) and low // divisor.value == high // divisor.value:
            return add(quotient, number(int(low // divisor.value)))
        for factors, coefficient in terms_of(rest).items():
            match factors:
                case (Apply(Op.FLOORDIV, (inner, Const() as first)),) if coefficient == 1:
                    # (a // m + b) // d -> (a + m·b) // (m·d)
                    merged = add(inner, add(rest, factors[0], -1), first.value)
                    return add(quotient, floordiv(merged, multiply(first, divisor)))
                case (Apply(Op.MOD, (inner, modulus)),) if modulus is divisor and coefficient == -1:
                    # (a - a % d + b) // d -> a // d + b // d
                    whole, left = _divide(add(add(rest, factors[0]), inner, -1), divisor)
                    if isinstance(left, Const):
                        return add(add(quotient, whole), floordiv(inner, divisor))
    if coarse := _coarsen(rest, divisor):
        return add(quotient, floordiv(coarse[1], floordiv(divisor, number(coarse[0]))))
    return add(quotient, Apply(Op.FLOORDIV, (rest, divisor)))


@lru_cache(maxsize=4096)
def mod(dividend: Expr, divisor: Expr) -> Expr:
    if isinstance(divisor, Const) and divisor.value <= 0:
        return add(dividend, floordiv(dividend, divisor), -divisor.value) if divisor.value else divisor
    _, rest = _divide(dividend, divisor)
    if rest is number(0) or _is_below(rest, divisor):
        return rest
    if isinstance(divisor, Const) and isinstance(quotient := floordiv(rest, divisor), Const):
        return add(rest, divisor, -quotient.value)
    if coarse := _coarsen(rest, divisor):
        g, high, low = coarse
        return add(low, mod(high, floordiv(divisor, number(g))), g)
    match rest:
        case Apply(Op.MOD, (inner, first)) if _divide(first, divisor)[1] is number(0):
            return mod(inner, divisor)
    return Apply(Op.MOD, (rest, divisor))


def extremum(op: Op, left: Expr, right: Expr) -> Expr:
    """The minimum or the maximum."""
    for low, high in ((left, right), (right, left)):
        if is_nonnegative(add(high, low, -1)):
            return low if op is Op.MIN else high
    for outer, other in ((left, right), (right, left)):
        shift = number(outer.offset if isinstance(outer, Sum) else 0)
        inner = add(outer, shift, -1)
        if isinstance(inner, Apply) and inner.op is op:
            for kept, rival in (inner.operands, inner.operands[::-1]):
                if isinstance(add(rival, other, -1), Const):
                    return extremum(op, add(kept, shift), extremum(op, add(rival, shift), other))
    return Apply(op, tuple(sorted((left, right), key=_rank, reverse=True)))


def deciding_part(gap: Expr) -> Expr | None:
    """A simpler value that is negative just where `gap` is, if a multiple of a remainder outweighs the rest.

    Interleaving the halves of a concatenation tests 58·(c % 2) + c // 2 < 58, which asks only for c % 2.
    """
    for factors, coefficient in terms_of(gap).items():
        if abs(coefficient) > 1 and any(isinstance(each, Apply) and each.op is Op.MOD for each in factors):
            high, low = _divide(gap, number(abs(coefficient)))
            if low.limits[0] >= 0 and low.limits[1] < abs(coefficient):
                return high
    return None


def decide(op: Op, left: Expr, right: Expr) -> bool | None:
    """The result of a comparison, if it is the same for all values."""
    gap = add(right, left, -1)
    opposite = add(number(0), gap, -1)
    if op is Op.LT:
        gap = add(gap, number(-1))
    elif op is Op.LE:
        opposite = add(opposite, number(-1))
    elif gap is number(0):
        return op is Op.EQ
    else:
        return op is Op.NE if gap.limits[0] > 0 or gap.limits[1] < 0 else None
    return True if is_nonnegative(gap) else False if is_nonnegative(opposite) else None
