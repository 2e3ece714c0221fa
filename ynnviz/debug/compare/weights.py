"""The weights that the two sides of a layer read, set side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynncore.passes.stored_weights import contents, unpacking
from ynnviz.debug.compare.pairs import distance
from ynnviz.debug.run.storage import Encoding, changes_storage, core_operator

_MOST_AXES = 5


@dataclass(frozen=True, eq=False)
class WeightPair:
    """The second side's `operand` is `actual`, where the first's `reader` has `wanted`, laid out alike."""

    reader: Node
    other_reader: Node
    operand: Value
    wanted: Data
    actual: Data
    slack: float

    def _share_beyond(self, slack: float) -> float:
        return 1 - float(np.isclose(self.wanted, self.actual, 0, slack, equal_nan=True).mean())

    @property
    def moved(self) -> float:
        """The relative error of the second side's weights."""
        return float(np.linalg.norm(self.actual - self.wanted) / (np.linalg.norm(self.wanted) or 1))

    @property
    def differs(self) -> bool:
        """Whether they differ by more than rounding."""
        return self._share_beyond(self.slack) > 0

    @property
    def is_damaged(self) -> bool:
        """Whether most are the same and a few are far off, which no folding or retraining explains."""
        return self._share_beyond(self.slack) < 0.5 and self._share_beyond(4 * self.slack) > 0


def weight_pairs(
    first: Graph, second: Graph, nodes: Sequence[Node], other_nodes: Sequence[Node]
) -> list[WeightPair]:
    """Weights of equal size pair in the order in which they are read."""
    theirs = list(weights_of(other_nodes))
    pairs = []
    for reader, value in weights_of(nodes):
        real = Encoding.of(first, value).real(contents(value))
        for other_reader, operand in theirs:
            actual = Encoding.of(second, operand).real(contents(operand))
            is_alike = core_operator(reader) == core_operator(other_reader) and real.shape == actual.shape
            wanted = real if is_alike else laid_out_like(real, actual)
            if wanted is not None and wanted.size:
                theirs.remove((other_reader, operand))
                slack = rounding_slack(first, value, real) + rounding_slack(second, operand, actual)
                if _stored(first, value) == _stored(second, operand):
                    slack = 1e-6 * _peak(real)
                pairs.append(WeightPair(reader, other_reader, operand, wanted, actual, slack))
                break
    return pairs


def weights_of(nodes: Sequence[Node]) -> Iterator[tuple[Node, Value]]:
    for node in nodes:
        if not changes_storage(node):
            yield from ((node, value) for value in node.inputs if unpacking(value))


def _stored(graph: Graph, operand: Value) -> Encoding:
    """How the constant behind an operand is stored."""
    return Encoding.of(graph, (unpacking(operand) or (operand,))[0])


def _peak(real: Data) -> float:
    return float(np.abs(real[np.isfinite(real)]).max(initial=0))


def rounding_slack(graph: Graph, operand: Value, real: Data) -> float:
    """The most that rounding may have moved one weight."""
    storage = _stored(graph, operand)
    return 0.75 * storage.step + _peak(real) * (
        1e-2 if storage.dtype.is_float and storage.dtype.bits < 32 else 1e-6
    )


def laid_out_like(ours: Data, theirs: Data) -> Data | None:
    ours, target = ours.squeeze(), theirs.squeeze()
    if not ours.size or ours.ndim > _MOST_AXES or sorted(ours.shape) != sorted(target.shape):
        return None
    options = [ours.transpose(axes) for axes in permutations(range(ours.ndim))]
    fitting = (option for option in options if option.shape == target.shape)
    return min(fitting, key=lambda option: min(distance(option, target), 0.5)).reshape(theirs.shape)
