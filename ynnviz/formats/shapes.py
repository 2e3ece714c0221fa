"""The `shapes=` of `load`, which fixes, frees or separates the sizes of any source's inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from ynncore.counts import whole_number
from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.limits import MAX_ELEMENTS, check_shape
from ynncore.graph.node import Value, nodes_of
from ynncore.graph.variants import Variants
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Symbol
from ynncore.ops.common.axes import show_shape
from ynncore.text import quoted

Shape = tuple[Dim, ...]
_EXAMPLE = """{"x": ("N", 3, 224, 224)}"""


class InputShapes:
    """What the user asked for: a shape for an input's name, or a size for a symbol's.

    >>> shapes = InputShapes({"x": ("N", None, 8), "T": 16})
    >>> shapes.of("x", (1, 3, 8)), shapes.of("y", (Symbol("T"),))
    ((N, x_1, 8), (16,))
    """

    def __init__(self, given: object = None) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise ArgumentError(f"shapes must be a dict such as {_EXAMPLE}, not {given!r}.")
        self.inputs: dict[str, Shape] = {}
        self.symbols: dict[str, Dim] = {}
        self._declared: dict[str, Shape | None] = {}
        for name, entry in (given or {}).items():
            if isinstance(entry, tuple | list) or (isinstance(entry, np.ndarray) and entry.ndim == 1):
                self.inputs[name] = tuple(_size(size, name, axis) for axis, size in enumerate(entry))
                check_shape(f"shapes: input '{name}'", self.inputs[name])
            else:
                self.symbols[name] = _size(entry, name, 0)

    def of(self, name: str, declared: Shape | None, aliases: Collection[str] = ()) -> Shape | None:
        """The shape to give an input. `declared` is None if the source does not even give its rank."""
        key = next((alias for alias in aliases if alias in self.inputs), name)
        self._declared[key] = declared
        if key not in self.inputs:
            return declared and tuple(self._renamed(size) for size in declared)
        if declared is not None and len(declared) != len(self.inputs[key]):
            raise ArgumentError(
                f"shapes: input '{key}' is {show_shape(declared)}, so it needs {len(declared)} sizes, "
                f"not {show_shape(self.inputs[key])}."
            )
        return self.inputs[key]

    def _renamed(self, size: Dim) -> Dim:
        return self.symbols.get(size.name, size) if isinstance(size, Symbol) else size

    @property
    def has_symbols(self) -> bool:
        """Whether any input that `of` has seen has a size that varies."""
        shapes = (self.of(name, declared) or () for name, declared in list(self._declared.items()))
        return any(isinstance(size, Symbol) for shape in shapes for size in shape)

    def require_all_used(self) -> None:
        """Call this once `of` has seen every input."""
        shapes = [shape for shape in self._declared.values() if shape]
        symbols = dict.fromkeys(size.name for shape in shapes for size in shape if isinstance(size, Symbol))
        for name in self.inputs.keys() - self._declared.keys():
            raise ArgumentError(
                f"shapes: there is no input {name!r}. The inputs are: {quoted(self._declared)}."
            )
        for name in self.symbols.keys() - symbols.keys():
            raise ArgumentError(
                f"shapes: there is no symbolic size {name!r}. The model has: {quoted(symbols)}. "
                f"An input takes a whole shape, as in {_EXAMPLE}."
            )

    def reshape_target(self, x: Value, target: Shape) -> Shape:
        """The target of a reshape of x, with a new batch size in place of the one written into it.

        A model that was exported at batch 1 flattens to [1, 512]. At batch N, that is [N, 512].
        """
        for name, shape in self.inputs.items():
            declared = self._declared.get(name)
            if not declared or not isinstance(declared[0], int) or declared[0] == shape[0]:
                continue
            if x.shape[:1] != shape[:1] or target[:1] != declared[:1]:
                continue
            keeps_items_apart = -1 in target or build.product(target[1:]) == build.product(x.shape[1:])
            if keeps_items_apart and _has_batch(x, shape[0]):
                return (shape[0], *target[1:])
        return target


Reader = Callable[[InputShapes], Graph]


def with_variants(graph: Graph, make_reader: Callable[[], Reader]) -> Graph:
    """Finish a graph that has symbolic sizes with a way to read its model again for other shapes."""
    if any(isinstance(size, Expr) for value in graph.inputs.values() for size in value.shape):
        graph.variants = Variants(partial(_read_with, make_reader()))
    return graph


def _read_with(read: Reader, shapes: Mapping[str, Shape]) -> Graph:
    return read(InputShapes(shapes))


def _has_batch(x: Value, batch: Dim) -> bool:
    """Whether x's first size is the batch's by more than chance."""
    if isinstance(batch, Expr):
        return True
    sources: Sequence[Value] = [x, *(value for node in nodes_of([x]) for value in node.inputs)]
    return any(value.is_input and value.shape[:1] == (batch,) for value in sources)


def _size(given: object, name: str, axis: int) -> Dim:
    if given is None:
        return Symbol(f"{name}_{axis}")
    if isinstance(given, Symbol):
        return given
    if isinstance(given, str) and given.isidentifier():
        return Symbol(given)
    try:
        return whole_number("a size", given, 0, MAX_ELEMENTS)
    except ArgumentError:
        raise ArgumentError(
            f"shapes: '{name}' has the size {given!r}. Give a whole number from 0 to {MAX_ELEMENTS}, "
            "or for a size that varies a name such as 'N'."
        ) from None
