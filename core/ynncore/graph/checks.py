"""Conditions on sizes: decided at once where the sizes are known, else kept for reshape."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ynncore.errors import ShapeError
from ynncore.ir.expr import Const, Expr


@dataclass(frozen=True)
class Check:
    condition: Expr
    message: str


_deferred: ContextVar[list[Check] | None] = ContextVar("deferred checks", default=None)


def require(condition: Expr | bool, message: str) -> None:
    """Insist on a condition while an operator is being defined."""
    if isinstance(condition, Expr) and not isinstance(condition, Const):
        if (checks := _deferred.get()) is not None:
            checks.append(Check(condition, message))
    elif not condition:
        raise ShapeError(message)


@contextmanager
def collecting() -> Iterator[list[Check]]:
    checks: list[Check] = []
    token = _deferred.set(checks)
    try:
        yield checks
    finally:
        _deferred.reset(token)
