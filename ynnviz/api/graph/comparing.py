"""Setting a graph beside another, or beside what another runtime gave."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

from ynncore.errors import ArgumentError
from ynncore.graph import graph as engine
from ynncore.ops.quantized.dynamic import QuantizeLinear
from ynncore.passes.driver import optimize
from ynnviz.api.common.arguments import number
from ynnviz.api.common.feeding import merged_feeds
from ynnviz.api.graph.graph import Graph
from ynnviz.api.results.comparisons import Comparison, Detection
from ynnviz.debug.compare.comparison import sides_of
from ynnviz.debug.compare.conventions import try_conventions
from ynnviz.debug.compare.dumps import read_dump
from ynnviz.debug.run.run import Run

Arrays: TypeAlias = Mapping[str, Any]
Dump: TypeAlias = Arrays | str | PathLike[str]


def compare(
    a: Graph,
    b: Graph | Dump | Sequence[Dump],
    samples: Iterable[Arrays] | Arrays,
    *,
    tolerance: float | None = None,
) -> Comparison[Graph]:
    """Where `b` parts from `a`, and why.

    `b` is a graph, or the tensors that another runtime gave: for each sample, a dict or an .npz file.
    `samples` are dicts of inputs for `a`. A layer is at fault if the relative error that it adds is more
    than its types account for, or else more than `tolerance`.

    >>> x = yv.input("x", (1, 2))
    >>> a, b = (yv.Graph(y=x.dense(np.float32([[1, w]]), name="mix").tanh()) for w in (2, 3))
    >>> result = yv.compare(a, b, [{"x": [[0.3, 0.1]]}, {"x": [[-0.2, 0.4]]}, {"x": [[0.5, 0.5]]}])
    >>> result.culprit, result.diagnosis.cause
    ('mix', 'wrong weights')
    """
    limit = None if tolerance is None else number(tolerance, "compare: tolerance", 0)
    second = b.engine if isinstance(b, Graph) else b
    return Comparison(sides_of(_engine_of(a, "compare"), second, samples), limit, Graph.of)


def detect_conventions(graph: Graph, feeds: Arrays, observed: Any) -> Detection:
    """Which rounding, padding side, pooling divisor and resize coordinates give another runtime's result.

    `observed` is that runtime's array for the graph's one output, or a dict or .npz file of tensors by name.

    >>> x = yv.input("x", (1, 1, 4, 1))
    >>> g = yv.Graph(y=x.average_pool((1, 3), stride=1, padding="same"))
    >>> yv.detect_conventions(g, {"x": np.full((1, 1, 4, 1), 9)}, np.reshape([2, 3, 3, 2], (1, 1, 4, 1)) * 3)
    Reproduced exactly by: divisor counts padding.
    """
    source = _engine_of(graph, "detect_conventions")
    if not isinstance(observed, Mapping | str | PathLike):
        if len(source.outputs) != 1:
            raise ArgumentError(
                f"detect_conventions: the graph has {len(source.outputs)} outputs, so name the one that "
                f"was observed, as in {{{next(iter(source.outputs))!r}: array}}."
            )
        observed = dict.fromkeys(source.outputs, observed)
    if not (arrays := read_dump(observed)):
        raise ArgumentError("detect_conventions: there are no observed tensors.")
    part = engine.Graph({name: source.lookup.tensor(name) for name in arrays}, tuple(source.inputs.values()))
    if any(isinstance(node.operator, QuantizeLinear) for node in part.nodes):
        part = optimize(part).graph  # Runtimes run a QDQ pattern as one integer operator.
    tensors = {part.outputs[name]: data for name, data in arrays.items()}
    candidates = try_conventions(Run(part, merged_feeds(feeds, {})), tensors)
    return Detection(candidates, sum(data.size for data in tensors.values()))


def _engine_of(graph: object, caller: str) -> engine.Graph:
    if not isinstance(graph, Graph):
        raise ArgumentError(f"{caller}: the first argument must be a yv.Graph, not {type(graph).__name__}.")
    return graph.engine
