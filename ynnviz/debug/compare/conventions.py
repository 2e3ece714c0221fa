"""Which rounding, padding, pooling and resizing conventions reproduce another runtime's output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ynncore.errors import ArgumentError, ShapeError
from ynncore.evaluate.graphs import evaluate_named
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Operator
from ynncore.ir.types import Data, DType
from ynncore.ops.composing.windows import Windowed
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.quantized.products import IntegerProduct, ScaledProduct
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.ops.spatial.pooling import AveragePool
from ynncore.ops.spatial.resize import Resize
from ynnviz.debug.compare.rounding import ROUNDINGS, Requantization
from ynnviz.debug.run.run import Run, nodes_between
from ynnviz.debug.run.storage import core_operator

_PADDING = {"odd padding last": "same", "odd padding first": "same_lower"}
_DIVISOR = {"divisor leaves out padding": False, "divisor counts padding": True}
_COORDINATES = ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_NEAREST = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_FLOAT_SLACK = 16
"""In units of the last place of the largest element: sums may be taken in another order."""


@dataclass(frozen=True)
class Candidate:
    """One choice for each convention in play, and how many elements it gets wrong."""

    choices: Mapping[str, str]
    wrong: int

    @property
    def name(self) -> str:
        return "; ".join(self.choices.values())


class Detection:
    """`candidates` are all that were tried, best first. `matches` name those that are exact."""

    def __init__(self, candidates: list[Candidate], elements: int) -> None:
        self.candidates, self.elements = sorted(candidates, key=lambda one: one.wrong), elements
        self.matches = [candidate.name for candidate in self.candidates if not candidate.wrong]

    @property
    def convention(self) -> str | None:
        """The only match, or None if there are none or several."""
        return self.matches[0] if len(self.matches) == 1 else None

    @property
    def possible(self) -> dict[str, list[str]]:
        """For each kind of convention, the choices that the data leaves open."""
        exact = [candidate.choices for candidate in self.candidates if not candidate.wrong]
        return {kind: list(dict.fromkeys(one[kind] for one in exact)) for kind in self.candidates[0].choices}

    @property
    def verdict(self) -> str:
        if not self.matches:
            best = self.candidates[0]
            return (
                f"No known convention reproduces the data. The closest, {best.name}, "
                f"gets {best.wrong:,} of {self.elements:,} elements wrong."
            )
        settled = "; ".join(options[0] for options in self.possible.values() if len(options) == 1)
        sentences = [f"Reproduced exactly by: {settled}."] if settled else []
        for kind, options in self.possible.items():
            if len(options) > 1:
                listed = ", ".join(map(repr, options[:-1])) + f" and {options[-1]!r}"
                sentences.append(f"The data cannot tell {listed} apart for {kind}: each reproduces it.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return self.verdict


def try_conventions(run: Run, observed: Mapping[Value, Data]) -> list[Candidate]:
    """Each convention applies to every operator that leads to the observed tensors."""
    graph, nodes = run.graph, nodes_between((), observed)
    for value, data in observed.items():
        if data.shape != run.shape(value):
            raise ShapeError(
                f"'{graph.value_names[value]}' has shape {run.shape(value)}, but the other runtime's has "
                f"{data.shape}. Give it in the graph's layout."
            )
    kinds: dict[str, dict[str, None]] = {}
    for node in nodes:
        for kind, options in _open_questions(node):
            kinds.setdefault(kind, {}).update(dict.fromkeys(options))
    if not kinds:
        raise ArgumentError(
            "no operator here requantizes, pads, averages or resizes, so no convention could change the "
            "result. Use yv.compare to look for a fault."
        )
    candidates = []
    for options in product(*kinds.values()):
        choices = dict(zip(kinds, options, strict=True))
        trials = (
            _evaluate(run, nodes, choices, variant) for variant in ((0, 1) if "rounding" in kinds else (0,))
        )
        wrong = min(sum(_wrong(live[v], data, v.dtype) for v, data in observed.items()) for live in trials)
        candidates.append(Candidate(choices, wrong))
    return candidates


def _open_questions(node: Node) -> Iterator[tuple[str, tuple[str, ...]]]:
    operator = core_operator(node)
    if (requantization := Requantization.of(node)) is not None:
        yield "rounding", ROUNDINGS if requantization.accumulator else ROUNDINGS[:2]
    if isinstance(operator, Windowed) and operator.padding != "valid":
        amounts = _amounts(node, operator)
        if any(before != after for before, after in amounts):
            yield "padding side", tuple(_PADDING)
        if isinstance(operator, AveragePool) and any(pair != (0, 0) for pair in amounts):
            yield "pooling divisor", tuple(_DIVISOR)
    if isinstance(operator, Resize) and operator.coordinates != "tf_crop_and_resize":
        yield "resize coordinates", _COORDINATES
        if operator.mode == "nearest":
            yield "nearest cell", _NEAREST


def _amounts(node: Node, operator: Windowed) -> tuple[tuple[Any, Any], ...]:
    if isinstance(operator, Deconv) and isinstance(operator.padding, str):
        return ((0, 1),)
    x, weights = (
        node.inputs[0],
        node.inputs[3 if isinstance(node.operator, ScaledProduct) else 1 % len(node.inputs)],
    )
    window = vars(operator).get("window") or [weights.shape[axis] for axis in operator.spatial_axes(x)]
    return operator.amounts(x, window)


def _following(operator: Operator, choices: Mapping[str, str]) -> Operator:
    changes: dict[str, Any] = {}
    if isinstance(operator, Quantized | IntegerProduct | ScaledProduct):
        changes["operator"] = _following(operator.operator, choices)
    if isinstance(operator, Windowed) and operator.padding != "valid" and "padding side" in choices:
        side = _PADDING[choices["padding side"]]
        if isinstance(operator.padding, str):
            changes["padding"] = side
        elif all(isinstance(amount, int) for pair in operator.padding for amount in pair):
            changes["padding"] = tuple(
                tuple(sorted(pair, reverse=side != "same")) for pair in operator.padding
            )
    if isinstance(operator, AveragePool) and "pooling divisor" in choices:
        changes["count_include_pad"] = _DIVISOR[choices["pooling divisor"]]
    if isinstance(operator, Resize) and operator.coordinates != "tf_crop_and_resize":
        changes["coordinates"] = choices["resize coordinates"]
        changes["rounding"] = choices.get("nearest cell", operator.rounding)
    return replace(operator, **changes) if changes else operator


def _evaluate(run: Run, nodes: list[Node], choices: Mapping[str, str], variant: int) -> dict[Value, Data]:
    graph: Graph = run.graph
    live = dict(run.given)
    for node in nodes:
        twin = Node(_following(node.operator, choices), node.inputs, graph.node_names[node])
        inputs = [live[value] for value in node.inputs]
        if (requantization := Requantization.of(twin)) is not None:
            results = requantization.evaluate(inputs, run.sizes, choices["rounding"], variant)
        else:
            results = evaluate_named(graph.describe(node), twin, inputs, run.sizes)
        live.update(zip(node.outputs, results, strict=True))
    return live


def _wrong(ours: Data, theirs: Data, dtype: DType) -> int:
    if ours.shape != theirs.shape:
        return theirs.size
    ours, theirs = ours.astype(dtype.arithmetic.numpy).astype(np.float64), theirs.astype(np.float64)
    peak = np.abs(ours[np.isfinite(ours)]).max(initial=0)
    slack = peak * (0 if not dtype.is_float else _FLOAT_SLACK * 2.0**-23 if dtype.bits > 16 else 2.0**-9)
    return int(np.count_nonzero(~np.isclose(ours, theirs, 0, slack, equal_nan=True)))
