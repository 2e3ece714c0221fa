"""The numbers that stand in for symbolic sizes, wherever something must be planned or drawn before a run."""

from __future__ import annotations

from collections.abc import Mapping

from ynncore.counts import whole_number
from ynncore.errors import ArgumentError
from ynncore.graph.feeds import symbol_values
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value, symbols_in
from ynncore.ir.expr import Expr, Symbol
from ynncore.text import quoted

LARGEST_SIZE = 2**31 - 1
_PICTURE_SIDE = 224
_LENGTH = 128


def stand_in_sizes(graph: Graph, given: object = None) -> dict[str, int]:
    """A value for every symbol: the one `given`, else that of the inputs' example, else a guess."""
    sizes = _guessed_sizes(graph) | example_sizes(graph)
    return sizes if given is None else sizes | checked_sizes(graph, given)


def example_sizes(graph: Graph) -> dict[str, int]:
    """The symbols' values in the example that the graph was traced with, if it has one."""
    return symbol_values((value.shape, value.example_shape or ()) for value in graph.inputs.values())


def checked_sizes(graph: Graph, given: object) -> dict[str, int]:
    """The values that a user gave for some of the graph's symbols."""
    known = _guessed_sizes(graph)
    if not isinstance(given, Mapping):
        raise ArgumentError(f"sizes must be a dict such as {known or {'N': 4}}, not {given!r}.")
    for name in given:
        if name not in known:
            raise ArgumentError(f"the model has no symbolic size {name!r}. It has: {quoted(known)}.")
    return {name: whole_number(f"size {name!r}", size, 0, LARGEST_SIZE) for name, size in given.items()}


def _guessed_sizes(graph: Graph) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for value in graph.inputs.values():
        for axis, size in enumerate(value.shape):
            if isinstance(size, Symbol):
                sizes.setdefault(size.name, _guess(value, axis))
    sizes |= dict.fromkeys(sorted(graph.data_sizes), _LENGTH)
    # Unknown operators bring symbols of their own, and a body has those of the graph around it.
    others = symbols_in(size for value in graph.inputs.values() for size in value.shape)
    for name in sorted(others.union(*{node.signature.symbols for node in graph.nodes})):
        sizes.setdefault(name, 1)
    return sizes


def _guess(value: Value, axis: int) -> int:
    """A batch is one item. The first axis of a vector, or of a table with fixed columns, counts rows."""
    is_table = value.rank <= 2 and not any(isinstance(size, Expr) for size in value.shape[1:])
    if axis == 0 and not is_table:
        return 1
    return _PICTURE_SIDE if value.rank == 4 else _LENGTH
