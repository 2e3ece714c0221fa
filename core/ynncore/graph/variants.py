"""Running a model on sizes that the graph loaded from it cannot take.

A graph is built on the usual case: sizes of one name are equal, and a symbolic size is not 1, so it neither
broadcasts nor is squeezed away. That keeps its kernels free of tests. Where a run breaks such an assumption,
the model is read again with those sizes told apart or fixed. The result is a variant of the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ynncore.errors import Error, ShapeError
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.graph import Graph
from ynncore.ir.expr import Dim, Symbol

Shapes: TypeAlias = Mapping[str, Sequence[int]]
Declaration: TypeAlias = tuple[tuple[str, tuple[Dim, ...]], ...]
"""Each input's name and shape."""

_KEPT = 8


class Variants:
    """Reads a model again with other input shapes, and keeps the last few results."""

    def __init__(self, read: Callable[[Mapping[str, tuple[Dim, ...]]], Graph]) -> None:
        self.read = read
        self._graphs: dict[Declaration, Graph | None] = {}

    def find(self, graph: Graph, shapes: Shapes) -> Graph | None:
        """The most general variant of `graph` that takes these shapes, if the model does."""
        if not all(_fits_fixed_sizes(value.shape, shapes[name]) for name, value in graph.inputs.items()):
            return None
        fixed = tuple((name, tuple(shapes[name])) for name in graph.inputs)
        candidates = [
            _separated(graph, shapes, fix_ones=False),
            _separated(graph, shapes, fix_ones=True),
            fixed,
        ]
        own = tuple((name, value.shape) for name, value in graph.inputs.items())
        candidates = [each for each in dict.fromkeys(candidates) if each != own]
        for each in candidates:
            if _takes(known := self._graphs.get(each), shapes):
                return known
        # With every size fixed nothing is assumed, so shapes that are simply wrong cost one reading.
        if not _takes(self._graph(fixed), shapes):
            return None
        return next(variant for variant in map(self._graph, candidates) if _takes(variant, shapes))

    def _graph(self, declaration: Declaration) -> Graph | None:
        graphs = dict(list(self._graphs.items())[-_KEPT:])  # A copy, since other threads may be reading.
        if declaration not in graphs:
            try:
                graphs[declaration] = self.read(dict(declaration))
            except Error:
                graphs[declaration] = None
            self._graphs = graphs
        return graphs[declaration]

    def __reduce__(self) -> tuple[Any, ...]:
        return Variants, (self.read,)


def fitted(graph: Graph, feeds: Mapping[str, Any]) -> Graph:
    """The graph to run on these inputs: itself, unless only a variant takes them."""
    if graph.variants is None:
        return graph
    shapes = {name: array.shape for name, array in as_inputs(graph, feeds).items()}
    return graph if _takes(graph, shapes) else graph.variants.find(graph, shapes) or graph


def _takes(graph: Graph | None, shapes: Shapes) -> bool:
    if graph is None:
        return False
    try:
        bind_sizes(graph, shapes)
    except ShapeError:
        return False
    return True


def _fits_fixed_sizes(declared: Sequence[Dim], shape: Sequence[int]) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(isinstance(size, Symbol) or size == n for size, n in pairs)


def _separated(graph: Graph, shapes: Shapes, fix_ones: bool) -> Declaration:
    """The inputs' shapes, with a symbol of its own for each further value that one name has."""
    symbols: dict[tuple[Dim, int], Dim] = {}

    def size_at(name: str, axis: int) -> Dim:
        size, extent = graph.inputs[name].shape[axis], shapes[name][axis]
        if not isinstance(size, Symbol) or (fix_ones and extent == 1):
            return extent
        is_taken = size in symbols.values()
        return symbols.setdefault((size, extent), Symbol(f"{name}_{axis}") if is_taken else size)

    return tuple(
        (name, tuple(size_at(name, axis) for axis in range(value.rank)))
        for name, value in graph.inputs.items()
    )
