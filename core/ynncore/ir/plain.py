"""Values that hold expressions, as JSON. Reading it back builds expressions and runs nothing else."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import fields
from enum import Enum
from typing import Any

from ynncore.ir.expr import NAMED_SIZES, Expr, NamedSize, Op
from ynncore.ir.types import DType
from ynncore.ordering import topological

_ENUMS: dict[str, type[Enum]] = {kind.__name__: kind for kind in (Op, DType)}


def to_json(value: object) -> str:
    """Numbers, text, None and sizes, in any nesting of sequences and dicts. A shared part is written once.

    >>> from ynncore.ir.expr import Symbol
    >>> from_json(to_json([{0: Symbol("N") // 2 + 1}, "key"]))
    ({0: N//2 + 1}, 'key')
    """
    expressions = topological(_expressions_in(value), lambda expr: _expressions_in(_parts(expr)))
    numbers = {expr: number for number, expr in enumerate(expressions)}

    def plain(part: object) -> object:
        if isinstance(part, NamedSize):  # the graph that the value is about keeps its definition alive
            return {"named": part.name}
        if isinstance(part, Expr):
            return {"expression": numbers[part]}
        if isinstance(part, Enum):
            return {"enum": [type(part).__name__, part.name]}
        if isinstance(part, dict):
            return {"dict": plain(list(part.items()))}
        return list(map(plain, part)) if isinstance(part, list | tuple) else part

    return json.dumps([[[type(expr).__name__, plain(_parts(expr))] for expr in expressions], plain(value)])


def from_json(text: str | bytes) -> Any:
    """What `to_json` was given, with a tuple for every sequence."""
    rows, value = json.loads(text)
    kinds = {kind.__name__: kind for kind in Expr.__subclasses__()}
    expressions: list[Expr] = []

    def restored(part: Any) -> Any:
        if isinstance(part, list):
            return tuple(map(restored, part))
        if not isinstance(part, dict):
            return part
        if "expression" in part:
            return expressions[part["expression"]]
        if "named" in part:
            return NAMED_SIZES[part["named"]]
        if "enum" in part:
            kind, name = part["enum"]
            return _ENUMS[kind][name]
        return dict(restored(part["dict"]))

    for kind, parts in rows:
        expressions.append(kinds[kind](*restored(parts)))
    return restored(value)


def _parts(expr: Expr) -> list[object]:
    return [getattr(expr, field.name) for field in fields(expr)]


def _expressions_in(value: object) -> Iterator[Expr]:
    if isinstance(value, Expr) and not isinstance(value, NamedSize):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _expressions_in(part)
