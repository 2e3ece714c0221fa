"""Where NaN and infinity first appear, and the way back from a bad output to the element that caused it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import SupportsInt

import numpy as np

from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynncore.passes.stored_weights import static_values
from ynnviz.debug.explain.cells import cells_read
from ynnviz.debug.explain.derivation import cell_text, number_text
from ynnviz.debug.explain.probe import Probe
from ynnviz.debug.run.run import Run, run_node


@dataclass(frozen=True, eq=False)
class BadElement:
    """An element that is NaN or infinite."""

    name: str
    index: tuple[int, ...]
    value: float
    tensor: Value = field(repr=False)

    def __repr__(self) -> str:
        return f"{cell_text(self.name, self.index)} = {number_text(self.value)}"


def _element(run: Run, tensor: Value, index: Collection[SupportsInt]) -> BadElement:
    place = tuple(map(int, index))
    return BadElement(run.graph.value_names[tensor], place, float(run[tensor][place]), tensor)


def _first_of(run: Run, tensor: Value, is_bad: Data) -> BadElement | None:
    return _element(run, tensor, np.unravel_index(is_bad.argmax(), is_bad.shape)) if is_bad.any() else None


def first_bad_elements(run: Run) -> dict[str, BadElement]:
    """The first "nan" and the first "infinity", in the order in which they appear.

    A weight's is charged to the first operator that computes with it.
    """
    found: dict[str, BadElement] = {}
    for tensor, data in run.activations():
        for kind, test in (("nan", np.isnan), ("infinity", np.isinf)):
            if (
                tensor.dtype.is_float
                and kind not in found
                and (element := _first_of(run, tensor, test(data)))
            ):
                found[kind] = element
        if len(found) == 2:
            break
    return found


def trail_to_output(run: Run) -> list[BadElement]:
    """From its cause to a bad output, NaN before infinity. It is empty if the outputs are finite."""
    graph = run.graph
    outputs = [v for v in graph.outputs.values() if v.dtype.is_float and v.producer not in graph.blocked]
    found = (_first_of(run, tensor, test(run[tensor])) for test in (np.isnan, np.isinf) for tensor in outputs)
    element, trail, weights = next(filter(None, found), None), [], static_values(graph)
    while element is not None:
        trail.append(element)
        element = _source_of(run, element, weights)
    return trail[::-1]


def _source_of(run: Run, element: BadElement, weights: Collection[Value]) -> BadElement | None:
    """The bad cell of an operand that made this element bad. None if its own operator did."""
    if (node := element.tensor.producer) is None:
        return None
    read = cells_read(Probe(run, node), element.tensor, element.index)
    operands = {run.names[name]: cells for name, cells in read.items() if run.names[name].dtype.is_float}
    bad = {
        tensor: cells
        for tensor, cells in operands.items()
        if tensor not in weights and not np.isfinite(cells.values).all()
    }
    has_nan = any(np.isnan(cells.values).any() for cells in bad.values())
    if not bad or not ((has_nan and np.isnan(element.value)) or _is_mended_by(run, node, element, bad)):
        return None
    if len(bad) > 1:  # Of two bad operands, one may be a mask that does no harm.
        bad = {tensor: bad[tensor] for tensor in bad if _is_mended_by(run, node, element, [tensor])} or bad
    likeliest = (np.isnan, np.isposinf, np.isneginf) if np.isnan(element.value) else (np.isinf, np.isnan)
    for test in likeliest:
        for tensor, cells in bad.items():
            if (matches := test(cells.values.astype(float))).any():
                return _element(run, tensor, cells.indices[matches.argmax()])
    return None


def _is_mended_by(run: Run, node: Node, element: BadElement, operands: Collection[Value]) -> bool:
    """Whether the element is finite, or at least no longer NaN, once these operands are."""

    def finite(data: Data) -> Data:
        return np.where(np.isfinite(data), data, np.where(data < 0, -0.5, 0.5).astype(data.dtype))

    inputs = [finite(run[value]) if value in operands else run[value] for value in node.inputs]
    result = run_node(run.graph, node, inputs, dict(run.sizes))[node.outputs.index(element.tensor)]
    if result.shape != run[element.tensor].shape:
        return True
    return (
        not np.isnan(result[element.index])
        if np.isnan(element.value)
        else bool(np.isfinite(result[element.index]))
    )
