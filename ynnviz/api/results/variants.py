"""The runtimes for a graph's variants, each compiled when a run first needs it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ynncore.graph.feeds import bind_sizes
from ynncore.graph.graph import Graph
from ynncore.runtime.runtime import Runtime

_KEPT = 8


class VariantRuntimes:
    """`build` compiles a variant with the options that `graph` was compiled with, for the given sizes."""

    def __init__(self, graph: Graph, build: Callable[[Graph, dict[str, int]], Runtime]) -> None:
        self._graph, self._build = graph, build
        self._runtimes: dict[Graph, Runtime] = {}
        self._find = lru_cache(_KEPT)(self._search)

    def for_shapes(self, shapes: Mapping[str, Sequence[int]]) -> Runtime | None:
        """None if the model does not take these shapes."""
        return self._find(tuple(tuple(shapes[name]) for name in self._graph.inputs))

    def _search(self, in_order: tuple[tuple[int, ...], ...]) -> Runtime | None:
        shapes = dict(zip(self._graph.inputs, in_order, strict=True))
        finder = self._graph.variants
        variant = None if finder is None else finder.find(self._graph, shapes)
        if variant is None:
            return None
        runtime = self._runtimes.get(variant) or self._build(variant, bind_sizes(variant, shapes))
        self._runtimes = dict(list(self._runtimes.items())[-_KEPT:]) | {variant: runtime}
        return runtime

    def __reduce__(self) -> tuple[Any, ...]:
        return VariantRuntimes, (self._graph, self._build)
