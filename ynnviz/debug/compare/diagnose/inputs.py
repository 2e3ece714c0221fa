"""Causes in how the two sides are fed: the order of an input's channels, and its scaling."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynnviz.debug.compare.diagnose import edits
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.debug.compare.layers import WEIGHTED, kind_of
from ynnviz.debug.compare.measure import Runs
from ynnviz.debug.compare.sides import Remedy, Sides
from ynnviz.debug.run.run import nodes_between
from ynnviz.debug.run.storage import channel_axis

_PIXEL_RANGES = ((0, 1), (0, 255), (-1, 1), (-128, 127))


def input_remedies(sides: Sides, fault: PairFinding) -> Iterator[Remedy]:
    """Changes to an input, for a fault no later than the first layer."""
    graph, value = sides.edited, sides.edited_value(fault.pair)
    before = nodes_between((), [fault.pair.first])
    if sum(kind_of(node) in WEIGHTED for node in before) > 1 or fault.own == np.inf:
        return
    read = {value, *(operand for node in nodes_between((), [value]) for operand in node.inputs)}
    for name, source in graph.inputs.items():
        if source not in read or not (source.dtype.is_float or source.type.quantization):
            continue
        axis = channel_axis(graph, source)
        if source.rank > 1 and source.shape[axis] == 3:
            for order in sorted(permutations(range(3)), reverse=True)[:-1]:
                yield Remedy(
                    "swapped channel order",
                    f"The two sides agree once the channels of '{name}' are in the order {order}.",
                    "Swap RGB and BGR." if order == (2, 1, 0) else "Reorder the channels.",
                    edits.with_channels(graph, source, axis, order),
                    changes_input=True,
                )
        factor, offset = _fit_scaling(sides, fault, graph, source)
        formula = (
            f"{factor:.5g}·x {'+' if offset > 0 else '−'} {abs(offset):.5g}" if offset else f"{factor:.5g}·x"
        )
        yield Remedy(
            "wrong input scaling",
            f"The two sides agree once '{name}' is replaced by {formula}.",
            "Scale the input that way.",
            edits.with_scaling(graph, source, factor, offset),
            changes_input=True,
        )


def _fit_scaling(sides: Sides, fault: PairFinding, graph: Graph, source: Value) -> tuple[float, float]:
    """The best of the usual conversions between pixel ranges, refined by Gauss-Newton steps."""
    sample, place = sides.samples[0], list(sides.pairs).index(fault.pair)

    def residual(guess: Data) -> Data:
        trial = edits.applied(sides, edits.with_scaling(graph, source, *map(float, guess)))
        pair = trial.pairs[place]
        reference, other = Runs(trial, 0, [pair]).left_alone(pair)
        assert other is not None
        with np.errstate(all="ignore"):
            gaps = np.where(np.isfinite(reference), other.astype(np.float64) - reference, 0)
        return np.ravel(np.nan_to_num(gaps, nan=1e30, posinf=1e30, neginf=1e30))

    guesses = [np.array([1.0, 0])]
    for (low, high), (least, most) in permutations(_PIXEL_RANGES, 2):
        factor = (most - least) / (high - low)
        guesses.append(np.array([factor, least - low * factor]))
    best = min(guesses, key=lambda guess: float(np.linalg.norm(residual(guess))))
    pixels = next(iter(sample.values())).astype(np.float64)
    spread = float(np.abs(pixels[np.isfinite(pixels)]).max(initial=0)) or 1
    for _ in range(6):
        now, steps = residual(best), abs(best[0]) * np.array([0.02, 0.02 * spread])
        slopes = np.stack([(residual(best + step) - now) / step.sum() for step in np.diag(steps)], 1)
        if not np.isfinite(slopes).all():
            break
        better = best - np.linalg.lstsq(slopes, now)[0]
        if not better[0] or np.linalg.norm(residual(better)) >= 0.9 * np.linalg.norm(now):
            break
        best = better
    factor, offset = map(float, best)
    return factor, offset if abs(offset) > 1e-5 * abs(factor) * spread else 0
