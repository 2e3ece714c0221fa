"""The part of `Graph` that makes its weights smaller: quantization, pruning and sparsity."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynnviz.api.common.arguments import choice, flag, integer, number
from ynnviz.api.common.base import GraphBase

if TYPE_CHECKING:
    from ynnviz.views.graph.sparsity import SparsityReport

Mode: TypeAlias = Literal["int8", "dynamic", "int4"]
_MODES: tuple[Mode, ...] = get_args(Mode)
_DEFAULT_PERCENTILE = 99.99
_DEFAULT_BLOCK = 32


class Compressing(GraphBase):
    def quantize(
        self,
        samples: Iterable[Mapping[str, Any]] | Mapping[str, Any] = (),
        *,
        mode: Mode = "int8",
        calibration: Literal["minmax", "percentile"] | None = None,
        percentile: float | None = None,
        block: int | None = None,
        keep: str | Iterable[str] = (),
    ) -> Self:
        """A quantized graph that takes and gives the same floats.

        "int8" quantizes weights per channel, and activations to the ranges seen on `samples`, which are
        dicts of inputs. A range is "minmax" unless `calibration="percentile"` or a `percentile` (99.99 by
        default) cuts off its tails. "dynamic" finds each layer's input range as it runs, and "int4" stores
        4-bit weights with a scale per `block` (32) inputs. Neither reads samples. Nodes named in `keep`
        stay in float.

        >>> x = yv.input("x", ("N", 16))
        >>> g = yv.Graph(y=x.dense(8, name="hidden").relu().dense(4, name="head"))
        >>> q = g.quantize([{"x": np.linspace(-1, 1, 64).reshape(4, 16)}])
        >>> [(node.name, node.outputs[0]) for node in q.engine.nodes]
        [('x.i8', qi8[N,16]), ('hidden', qi8[N,8]), ('head', f32[N,4])]
        """
        from ynncore.passes.quantize.rewrite import quantize_static

        mode = choice(mode, "quantize: mode", _MODES)
        for name, given, owner in (
            ("calibration", calibration, "int8"),
            ("percentile", percentile, "int8"),
            ("block", block, "int4"),
        ):
            if given is not None and mode != owner:
                raise ArgumentError(f"quantize: {name}={given!r} applies to mode {owner!r}, not {mode!r}.")
        kept = self.engine.lookup.nodes(keep, "quantize")
        if mode != "int8":
            block = _DEFAULT_BLOCK if block is None else integer(block, "quantize: block", 1)
            return self.of(narrower(self.engine, mode, (), block)(kept))
        if not isinstance(samples, Iterable):
            raise ArgumentError(f"quantize: samples must be a list of dicts of inputs, not {samples!r}.")
        batches = [samples] if isinstance(samples, Mapping) else samples
        return self.of(quantize_static(self.engine, batches, _percentile(calibration, percentile), kept))

    def prune(self, share: float, *, keep: str | Iterable[str] = (), pointwise_only: bool = False) -> Self:
        """The graph with that share of each layer's weights set to zero, smallest magnitudes first.

        It prunes convolutions and matrix products, or with `pointwise_only` just the 1×1 convolutions,
        which are the ones that sparse code runs. Depthwise filters and nodes named in `keep` are spared.

        >>> g = yv.Graph(y=yv.input("x", (1, 4)).dense(np.array([[1, -4, 3, 2]], np.float32)))
        >>> g.prune(0.5).evaluate(x=np.ones((1, 4)))["y"]
        array([[-1.]], dtype=float32)
        """
        from ynncore.passes.sparse.prune import prune

        if not 0 <= (share := number(share, "prune: share")) <= 1:
            raise ArgumentError(f"prune: the share of zeros must be from 0 to 1, such as 0.9, not {share}.")
        kept = self.engine.lookup.nodes(keep, "prune")
        return self.of(prune(self.engine, share, kept, flag(pointwise_only, "prune: pointwise_only")))

    def sparsity(self) -> SparsityReport:
        """Which clusters `compile(sparse=True)` would run as sparse code, and why not the others."""
        from ynncore.passes.driver import optimize
        from ynncore.passes.sparse.clusters import find_clusters
        from ynnviz.views.graph.sparsity import SparsityReport

        return SparsityReport(self.engine, find_clusters(optimize(self.engine).graph))


def narrower(
    graph: Graph,
    mode: Mode | Literal["fp16"],
    samples: Iterable[Mapping[str, Any]],
    block: int = _DEFAULT_BLOCK,
) -> Callable[[Sequence[Node]], Graph]:
    """A function from the nodes to keep in float to the narrow graph. It calibrates once for all calls."""
    from ynncore.passes.half import to_fp16
    from ynncore.passes.quantize.rewrite import calibrated, quantize_weights

    if mode == "int8":
        return calibrated(graph, samples)
    if mode == "fp16":
        return partial(to_fp16, graph)
    return partial(quantize_weights, graph, block if mode == "int4" else None)


def _percentile(calibration: str | None, percentile: float | None) -> float:
    """The percentile that a calibration stands for: min-max is the 100th."""
    if calibration is not None:
        calibration = choice(calibration, "quantize: calibration", ("minmax", "percentile"))
    if percentile is None:
        return _DEFAULT_PERCENTILE if calibration == "percentile" else 100
    if calibration == "minmax":
        raise ArgumentError(f"quantize: calibration='minmax' cuts nothing off. Drop percentile={percentile}.")
    if not 50 < (percentile := number(percentile, "quantize: percentile")) <= 100:
        raise ArgumentError(f"quantize: percentile must be above 50 and at most 100, not {percentile}.")
    return percentile
