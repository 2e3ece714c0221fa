"""Whole numbers: checking those that users give, and rounding them up."""

from __future__ import annotations

from numbers import Integral
from typing import TypeGuard

from ynncore.errors import ArgumentError, Error


def is_whole(given: object) -> TypeGuard[Integral]:
    """Whether it is an integer of Python's or NumPy's. True and False are not meant as numbers."""
    return isinstance(given, Integral) and not isinstance(given, bool)


def whole_number(what: str, given: object, least: int, most: int, error: type[Error] = ArgumentError) -> int:
    """`given` as an int, or an error that calls it `what`.

    >>> whole_number("threads", np.int64(2), 1, 64)
    2
    """
    if is_whole(given) and least <= int(given) <= most:
        return int(given)
    raise error(f"{what} must be a whole number from {least:,} to {most:,}, not {given!r:.80}.")


def ceil_div(count: int, step: int) -> int:
    """How many steps it takes to cover `count`."""
    return -(-count // step)


def round_up(count: int, step: int) -> int:
    return ceil_div(count, step) * step
