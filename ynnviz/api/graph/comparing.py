"""Setting a graph beside another, or beside what another runtime gave."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ynncore.errors import ArgumentError
from ynncore.graph import graph as engine
from ynncore.graph.variants import fitted
from ynncore.ops.quantized.dynamic import QuantizeLinear
from ynncore.passes.driver import optimize
from ynnviz.api.common.arguments import number
from ynnviz.api.common.feeding import merged_feeds
from ynnviz.api.graph.comparison import Comparison
from ynnviz.api.graph.graph import Graph
from ynnviz.api.results.runtime import Runtime
from ynnviz.api.results.searches import Detection
from ynnviz.debug.compare.comparison import sides_of
from ynnviz.debug.compare.conventions import try_conventions
from ynnviz.debug.compare.pairs import second_feeds
from ynnviz.debug.compare.references.dumps import against_dumps, read_dump
from ynnviz.debug.compare.samples import checked_samples
from ynnviz.debug.compare.sides import Sides, compiler_for
from ynnviz.debug.run.run import Run

Arrays: TypeAlias = Mapping[str, Any]
Dump: TypeAlias = Arrays | str | PathLike[str]
Side: TypeAlias = "Graph | Runtime | Dump | Sequence[Dump] | Callable[..., Any]"


def compare(a: Side, b: Side, samples: Any, *, tolerance: float | None = None) -> Comparison:
    """Where `b` parts from the reference `a`, and why.

    One is a graph. The other is a graph, a `Runtime`, a PyTorch module, "onnxruntime", "litert", or the
    tensors that some runtime gave: for each sample, a dict or an .npz file. `samples` are dicts of inputs
    for the first graph. A layer is at fault if the relative error that it adds is more than its types
    account for, or else more than `tolerance`.

    >>> x = yv.input("x", (1, 2))
    >>> a, b = (yv.Graph(y=x.dense(np.float32([[1, w]]), name="mix").tanh()) for w in (2, 3))
    >>> result = yv.compare(a, b, [{"x": [[0.3, 0.1]]}, {"x": [[-0.2, 0.4]]}, {"x": [[0.5, 0.5]]}])
    >>> result.culprit, result.diagnosis.cause
    ('mix', 'wrong weights')
    """
    limit = None if tolerance is None else number(tolerance, "compare: tolerance", 0)
    if isinstance(a, Graph) and isinstance(b, Graph):
        return Comparison(sides_of(a.engine, b.engine, samples), limit)
    if isinstance(a, Graph):
        return Comparison(_against(a, b, samples), limit)
    if isinstance(b, Graph):
        return Comparison(replace(_against(b, a, samples), is_reversed=True), limit)
    raise ArgumentError(
        f"compare: one of the two sides must be a yv.Graph, but they are of the types {type(a).__name__} and "
        f"{type(b).__name__}. Make one with yv.load."
    )


def _against(graph: Graph, other: Any, given: Any) -> Sides:
    """Each reference is imported when it is asked for, since the package behind it is optional."""
    from ynnviz.formats.pytorch import is_torch_source

    if is_torch_source(other):
        from ynnviz.debug.compare.references.pytorch.recording import against_module

        return against_module(graph.engine, other, given)
    samples = checked_samples(graph.engine, given)
    source = fitted(graph.engine, samples[0])
    if isinstance(other, Runtime):
        from ynnviz.debug.compare.references.compiled import against_runtime

        return against_runtime(
            source, other._engine_for(second_feeds(source, other.engine.graph, samples[0])), samples
        )
    if isinstance(other, str) and other == "onnxruntime":
        from ynnviz.debug.compare.references.onnx_runtime import against_onnx_runtime

        recording, pairs = against_onnx_runtime(source, graph._origin, samples)
    elif isinstance(other, str) and other == "litert":
        from ynnviz.debug.compare.references.litert import against_litert

        recording, pairs = against_litert(source, graph._origin, samples)
    elif isinstance(other, str) and "." not in other and not Path(other).exists():
        raise ArgumentError(
            f"compare: {other!r} is neither a file of dumped tensors nor a runtime. The runtimes are "
            '"onnxruntime" and "litert".'
        )
    else:
        recording, pairs = against_dumps(source, other, samples)
    return Sides(source, recording, samples, pairs, compiler_for(samples))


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
