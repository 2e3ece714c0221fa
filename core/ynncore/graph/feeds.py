"""Checking what users feed a graph, and the symbol values that follow from it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from ynncore.arrays import entries_of, to_numpy
from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.checks import Check
from ynncore.graph.graph import Graph, listing
from ynncore.graph.limits import MAX_COMPUTED_ELEMENTS, within_memory
from ynncore.graph.node import symbols_in
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data, DType

T = TypeVar("T")


def check_input_names(graph: Graph, given: Collection[str], complete: bool = True) -> None:
    problems = [f"there is no input named {name!r}" for name in given if name not in graph.inputs]
    problems += [f"input '{name}' is missing" for name in graph.inputs if complete and name not in given]
    if problems:
        expected = ", ".join(f"'{name}' {value.type}" for name, value in graph.inputs.items()) or "none"
        raise ArgumentError(f"{'; '.join(problems)}. The inputs are: {expected}.")


def as_input(name: str, given: Any, dtype: DType) -> Data:
    """`given` as an aligned, contiguous array of the input's type; itself, if it already is one.

    Numbers of any type convert to a float input. An integer or bool input takes only values that it
    holds exactly.
    """
    try:
        array = to_numpy(given)
        found = DType.of(array.dtype)
    except (ValueError, TypeError) as error:
        raise DTypeError(f"input '{name}' needs an array of {dtype.numpy} numbers: {error}") from None
    with np.errstate(all="ignore"), within_memory(f"input '{name}'"):
        converted: Data = np.require(array, dtype.numpy, ["C", "A", "E"])
    if found is not dtype and not dtype.is_float and not np.array_equal(converted, array):
        raise DTypeError(
            f"input '{name}' is {dtype.numpy}, which cannot hold the {array.dtype} values given. "
            "Round or quantize them first."
        )
    return converted


def as_inputs(graph: Graph, feeds: Mapping[str, Any]) -> dict[str, Data]:
    """An array for every input, in order: the one fed under any of its names, or else its default."""
    defaults = {name: value.default for name, value in graph.inputs.items() if value.default is not None}
    check_input_names(graph, {**defaults, **by_own_names(graph, dict.fromkeys(feeds))})
    given = by_own_names(graph, entries_of(feeds))
    arrays = {name: as_input(name, given[name], x.dtype) for name, x in graph.inputs.items() if name in given}
    sizes = symbol_values((graph.inputs[name].shape, array.shape) for name, array in arrays.items())
    for name in defaults.keys() - arrays.keys():
        declared = graph.inputs[name].shape
        known = symbol_values([(declared, defaults[name].shape)]) | sizes
        shape = [size if isinstance(size, int) else known.get(str(size), 1) for size in declared]
        arrays[name] = np.array(np.broadcast_to(defaults[name], shape), order="C")
    return {name: arrays[name] for name in graph.inputs}


def by_own_names(graph: Graph, given: Mapping[str, T]) -> Mapping[str, T]:
    """What is given for the inputs, with each alias replaced by the input's own name."""
    own = {alias: name for alias, name in graph.aliases if name in graph.inputs and alias not in graph.inputs}
    for alias in own.keys() & given.keys():
        if own[alias] in given:
            raise ArgumentError(f"input '{own[alias]}' is given twice, once as '{alias}'.")
    return {own.get(name, name): entry for name, entry in given.items()} if own else given


def symbol_values(pairs: Iterable[tuple[Sequence[Dim], Sequence[int]]]) -> dict[str, int]:
    """Each symbol's value where it first appears, given pairs of a declared shape and an actual one."""
    sizes: dict[str, int] = {}
    for declared, actual in pairs:
        for size, extent in zip(declared, actual, strict=False):
            if isinstance(size, Symbol):
                sizes.setdefault(size.name, extent)
    return sizes


def bind_sizes(graph: Graph, shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """The value of each of the inputs' symbols for these shapes. Every failing check is reported at once."""
    sizes = input_sizes(graph, shapes)
    require_bound(graph, sizes)
    check_sizes(graph, sizes)
    return sizes


def input_sizes(graph: Graph, shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """As `bind_sizes`, but it looks at the inputs alone."""
    sizes = symbol_values((value.shape, shapes[name]) for name, value in graph.inputs.items())
    problems = []
    for name, value in graph.inputs.items():
        shape = tuple(shapes[name])
        wanted = tuple(sizes.get(size.name) if isinstance(size, Symbol) else size for size in value.shape)
        if wanted != shape:
            symbols = [size.name for size in value.shape if isinstance(size, Symbol) and size.name in sizes]
            where = f" with {_values(symbols, sizes)}" if symbols and len(shape) == value.rank else ""
            problems.append(f"input '{name}' is {value.type}{where}, but got shape {shape}.")
    _report(problems)
    return sizes


def check_sizes(graph: Graph, sizes: Mapping[str, int]) -> None:
    """Checks all that these sizes decide. What depends on a size from data waits until that is known."""
    _report(failed_checks(graph, sizes) or _oversized(graph, sizes))


def _report(problems: Sequence[str]) -> None:
    if problems:
        first, *rest = problems
        heading = f"{first}\n{len(rest)} more check(s) fail, some perhaps as a result:"
        raise ShapeError(listing(heading, rest) if rest else first)


def require_bound(graph: Graph, given: Iterable[str]) -> None:
    """Refuses the first node to use a symbol that is neither given nor bound by then."""
    known = set(given)
    for node in graph.nodes:
        known |= node.signature.binds
        if node not in graph.blocked and (names := sorted(node.signature.symbols - known)):
            raise ShapeError(
                f"{graph.describe(node)} uses the size {names[0]}, but no input has it in its shape, so "
                "no run can give it a value. Use a fixed size, or one of an input's."
            )


def failed_checks(graph: Graph, sizes: Mapping[str, int]) -> list[str]:
    """The first of each node's checks to fail, and those of the graph's own."""
    failed = {
        condition
        for condition in graph.conditions
        if _is_known([condition], sizes) and not resolve(condition, sizes)
    }
    if not failed:
        return []

    problems = []
    for node in graph.nodes:
        first = next((check for check in node.signature.checks if check.condition in failed), None)
        if first is not None and node not in graph.blocked:
            problems.append(f"{graph.describe(node)}: {failure_text(first, sizes)}")
    return problems + [failure_text(check, sizes) for check in graph.checks if check.condition in failed]


def failure_text(check: Check, sizes: Mapping[str, int]) -> str:
    return f"{check.message} Here {_values([symbol.name for symbol in check.condition.free], sizes)}."


def _is_known(formulas: Iterable[Dim], sizes: Mapping[str, int]) -> bool:
    return sizes.keys() >= symbols_in(formulas)


def _oversized(graph: Graph, sizes: Mapping[str, int]) -> list[str]:
    """The first tensor that is too large to compute. Those after it mostly are too."""
    extent = cache(lambda size: resolve(size, sizes))
    for value in graph.values:
        if value.producer in graph.blocked or not _is_known(value.shape, sizes):
            continue
        if math.prod(shape := list(map(extent, value.shape))) > MAX_COMPUTED_ELEMENTS:
            return [
                f"tensor '{graph.value_names[value]}' would have the shape {shape}, and the limit for "
                f"running is {MAX_COMPUTED_ELEMENTS} elements. Use smaller sizes."
            ]
    return []


def _values(symbols: Sequence[str], sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {sizes[name]}" for name in sorted(set(symbols)))
