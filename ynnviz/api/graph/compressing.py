"""The part of `Graph` that makes its weights smaller: quantization, pruning and sparsity."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from operator import length_hint
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.graph.variants import fitted
from ynnviz.api.common.arguments import choice, flag, integer, number
from ynnviz.api.common.base import GraphBase

if TYPE_CHECKING:
    from ynncore.passes.quantize.rewrite import Selection
    from ynnviz.views.graph.precision import PrecisionReport
    from ynnviz.views.graph.sparsity import SparsityReport

Mode: TypeAlias = Literal["int8", "dynamic", "int4"]
_MODES: tuple[Mode, ...] = get_args(Mode)
_DEFAULT_PERCENTILE = 99.99
_USUAL_SAMPLES = 16


class Compressing(GraphBase):
    def quantize(
        self,
        samples: Iterable[Mapping[str, Any]] | Mapping[str, Any] = (),
        *,
        mode: Mode = "int8",
        calibration: Literal["minmax", "percentile"] | None = None,
        percentile: float | None = None,
        bits: int | None = None,
        block: int | None = None,
        keep: str | Iterable[str] = (),
        only: str | Iterable[str] | None = None,
    ) -> Self:
        """A quantized graph that takes and gives the same floats.

        "int8" quantizes weights per channel, and activations to the ranges seen on `samples`, which are
        dicts of inputs. A layer whose tokens hold outliers finds its ranges as it runs instead, unless
        `calibration` is given: "minmax", or "percentile" to cut off the tails at `percentile` (99.99).

        "dynamic" quantizes each layer's input as it runs, against weights of 8 or 4 `bits`. "int4" stores
        4-bit weights and computes in float. Neither reads samples. 4-bit weights have a scale per `block`
        (32) inputs. A dynamic layer has blocks on both sides at 4 bits, in a language model, or if asked.

        Nodes named in `keep` stay in float, and with `only`, so do all that it does not name. The result's
        `precision()` lists each layer's types and bytes.

        >>> x = yv.input("x", ("N", 16))
        >>> g = yv.Graph(y=x.dense(8, name="hidden").relu().dense(4, name="head"))
        >>> q = g.quantize([{"x": np.linspace(-1, 1, 64).reshape(4, 16)}])
        >>> [(node.name, node.outputs[0]) for node in q.engine.nodes]
        [('x.i8', qi8[N,16]), ('hidden', qi8[N,8]), ('head', f32[N,4])]
        """
        from ynncore.passes.quantize.rewrite import quantize_weights

        mode = choice(mode, "quantize: mode", _MODES)
        for name, given, owners in (
            ("calibration", calibration, ["int8"]),
            ("percentile", percentile, ["int8"]),
            ("bits", None if (mode, bits) in (("int8", 8), ("int4", 4)) else bits, ["dynamic"]),
            ("block", block, ["int4", "dynamic"]),
        ):
            if given is not None and mode not in owners:
                modes = " or ".join(map(repr, owners))
                raise ArgumentError(f"quantize: {name}={given!r} applies to mode {modes}, not {mode!r}.")
        if mode != "int8":
            block = None if block is None else integer(block, "quantize: block", 1)
            width = 4 if mode == "int4" else _bits(bits)
            selection = _selection(self.engine, keep, only)
            return self.of(quantize_weights(self.engine, selection, width, mode == "dynamic", block))
        if not isinstance(samples, Iterable):
            raise ArgumentError(f"quantize: samples must be a list of dicts of inputs, not {samples!r}.")
        listed = [samples] if isinstance(samples, Mapping) else samples
        graph, batches = _fitted(self.engine, listed)
        selection = _selection(graph, keep, only)
        quantized = _calibrated(
            graph, batches, length_hint(listed), _percentile(calibration, percentile), selection
        )
        return self.of(quantized(selection))

    def precision(self) -> PrecisionReport:
        """A table of each layer's types and bytes, and why `quantize` or `to_fp16` left an operator wider.

        >>> g = yv.Graph(y=yv.input("x", (1, 64)).dense(32, name="hidden").relu().dense(4, name="head"))
        >>> g.quantize(mode="dynamic", keep="head").precision()
        Layer   Operator  Weights           Activations              Bytes     Why
        hidden  dense     int8 per channel  int8, ranged as it runs  2.25 KiB
        head    dense     float32           float32                  528 B     it is named in keep=
        2.77 KiB of weights, with a reason for 1 operator
        """
        from ynnviz.views.graph.precision import PrecisionReport

        return PrecisionReport.of(self.engine)

    def prune(self, share: float, *, keep: str | Iterable[str] = (), pointwise_only: bool = False) -> Self:
        """The graph with that share of each layer's weights set to zero, smallest magnitudes first.

        It prunes convolutions and matrix products, or with `pointwise_only` just the 1×1 convolutions,
        which are the ones that sparse code runs. Depthwise filters and nodes named in `keep` are spared.

        >>> g = yv.Graph(y=yv.input("x", (1, 4)).dense(np.array([[1, -4, 3, 2]], np.float32)))
        >>> g.prune(0.5).evaluate(x=np.ones((1, 4)))["y"]
        array([[-1.]], dtype=float32)
        """
        from ynncore.passes.functions import inline_calls
        from ynncore.passes.sparse.prune import prune

        if not 0 <= (share := number(share, "prune: share")) <= 1:
            raise ArgumentError(f"prune: the share of zeros must be from 0 to 1, such as 0.9, not {share}.")
        graph = inline_calls(self.engine)[0]
        kept = graph.lookup.nodes(keep, "prune")
        return self.of(prune(graph, share, kept, flag(pointwise_only, "prune: pointwise_only")))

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
) -> Callable[[Sequence[Node]], Graph]:
    """A function from the nodes to keep in float to the narrow graph. It calibrates once for all calls."""
    from ynncore.passes.half import to_fp16
    from ynncore.passes.quantize.rewrite import Selection, quantize_weights

    if mode == "fp16":
        return partial(to_fp16, graph)
    if mode == "int8":
        quantized = _calibrated(graph, samples, length_hint(samples), None, Selection())
        return lambda keep: quantized(Selection(keep))
    return lambda keep: quantize_weights(
        graph, Selection(keep), 4 if mode == "int4" else 8, mode == "dynamic"
    )


def _calibrated(
    graph: Graph, samples: Iterable[Any], count: int, percentile: float | None, expected: Selection
) -> Callable[[Selection], Graph]:
    """`count` is the number of samples, or 0 if that is not known."""
    from ynncore.passes.quantize.rewrite import calibrated
    from ynnviz.debug.run.streaming import TensorStream
    from ynnviz.views.progress import progress_bar

    with progress_bar("Calibrating", "samples") as progress:

        def counted() -> Iterator[Any]:
            for done, sample in enumerate(samples):
                progress(done, max(count, done + 1))
                yield sample

        runner = partial(TensorStream, runs=count or _USUAL_SAMPLES)
        return calibrated(graph, counted(), percentile, runner, expected)


def _selection(graph: Graph, keep: str | Iterable[str], only: str | Iterable[str] | None) -> Selection:
    from ynncore.passes.quantize.rewrite import Selection

    named = partial(graph.lookup.nodes, caller="quantize")
    return Selection(named(keep), None if only is None else named(only))


def _fitted(graph: Graph, samples: Iterable[Any]) -> tuple[Graph, Iterable[Any]]:
    """The form of the graph that takes the first sample, and all the samples."""
    rest = iter(samples)
    first = list(islice(rest, 1))
    if first and isinstance(first[0], Mapping):
        graph = fitted(graph, first[0])
    return graph, chain(first, rest)


def _bits(bits: int | None) -> int:
    width = 8 if bits is None else integer(bits, "quantize: bits")
    if width not in (4, 8):
        raise ArgumentError(f"quantize: bits must be 8 or 4, not {width}.")
    return width


def _percentile(calibration: str | None, percentile: float | None) -> float | None:
    """The percentile that a calibration stands for, if one is asked for: min-max is the 100th."""
    if calibration is not None:
        calibration = choice(calibration, "quantize: calibration", ("minmax", "percentile"))
    if percentile is None:
        return {None: None, "minmax": 100, "percentile": _DEFAULT_PERCENTILE}[calibration]
    if calibration == "minmax":
        raise ArgumentError(f"quantize: calibration='minmax' cuts nothing off. Drop percentile={percentile}.")
    if not 50 < (percentile := number(percentile, "quantize: percentile")) <= 100:
        raise ArgumentError(f"quantize: percentile must be above 50 and at most 100, not {percentile}.")
    return percentile
