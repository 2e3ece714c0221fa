"""Putting nodes, stages or expressions in an order in which each follows what it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def topological(roots: Iterable[T], needs: Callable[[T], Iterable[T]]) -> list[T]:
    """Everything that the roots need, each item after what it needs. Depth is unlimited."""
    order: list[T] = []
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(needs(item)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order
