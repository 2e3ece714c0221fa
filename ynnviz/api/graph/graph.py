"""The `Graph` class, and `load`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ynncore.errors import ArgumentError, FormatError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph import graph as engine
from ynncore.ir.types import Data
from ynncore.ops.control.operators import Control, bodies_of, nodes_inside
from ynncore.ops.user.registry import Registry
from ynncore.text import plural, quoted
from ynnviz.api.common.base import ends_of
from ynnviz.api.common.feeding import merged_feeds
from ynnviz.api.graph.calling import Calling
from ynnviz.api.graph.compiling import Compiling
from ynnviz.api.graph.compressing import Compressing
from ynnviz.api.graph.debugging import Debugging
from ynnviz.api.graph.exploring import Exploring
from ynnviz.api.graph.optimizing import Optimizing
from ynnviz.api.graph.scheduling import Scheduling
from ynnviz.api.tensor.tensor import Tensor
from ynnviz.api.tensor.weights import require_distinct_layers

if TYPE_CHECKING:
    from ynnviz.formats.load import Source
    from ynnviz.views.picture import Picture

_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html", ".onnx")


class Graph(Compiling, Scheduling, Optimizing, Compressing, Debugging, Exploring, Calling):
    """Named outputs and whatever they reach. It is immutable, and draws itself in a notebook.

    Give the outputs as keywords, or as a dict where the names are not identifiers.

    >>> x = yv.input("x", ("N", 4))
    >>> yv.Graph(probs=x.dense(2).softmax())
    <Graph: 2 operators, x f32[N,4] -> probs f32[N,2]>
    """

    def __init__(self, outputs: Mapping[str, Tensor] | None = None, /, **named: Tensor) -> None:
        if outputs is not None and not isinstance(outputs, Mapping):
            raise ArgumentError(
                "a graph's outputs need names. Write Graph(y=tensor) or Graph({'y': tensor})."
            )
        if twice := sorted(named.keys() & dict(outputs or {})):
            raise ArgumentError(f"output '{twice[0]}' is given twice.")
        tensors = {**(outputs or {}), **named}
        if not tensors:
            raise ArgumentError("a graph needs at least one output. Write Graph(y=tensor).")
        for name, tensor in tensors.items():
            if not isinstance(name, str):
                raise ArgumentError(f"an output's name must be a string, not {name!r}.")
            if not isinstance(tensor, Tensor):
                kind = type(tensor).__name__
                raise ArgumentError(
                    f"output '{name}' is a {kind}, not a Tensor. Wrap an array in yv.constant."
                )
        self.engine = engine.Graph({name: tensor.value for name, tensor in tensors.items()})
        require_distinct_layers(self.engine.nodes)

    @property
    def inputs(self) -> dict[str, Tensor]:
        """The tensors to feed, by name and in order."""
        return {name: Tensor(value) for name, value in self.engine.inputs.items()}

    @property
    def outputs(self) -> dict[str, Tensor]:
        """The results, by name and in order."""
        return {name: Tensor(value) for name, value in self.engine.outputs.items()}

    def evaluate(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Data]:
        """The outputs from NumPy, with no compile.

        >>> yv.Graph(y=yv.input("x", (2,)) + 1).evaluate(x=[1, 2])
        {'y': array([2., 3.], dtype=float32)}
        """
        return evaluate(self.engine, merged_feeds(feeds, named))

    def draw(self, open: bool | str | Iterable[str] = (), collapse: bool | None = None) -> Picture:
        """The graph's picture.

        `open` names the composites, branches and loops to show with their insides, or is True for all.
        `collapse` says whether repeated blocks become one box, which by default they do in large graphs.
        """
        from ynnviz.views.graph.drawing import draw_graph

        if isinstance(open, bool):
            opened = [node for node in self.engine.nodes if open and bodies_of(node)]
        else:
            opened = self.engine.lookup.nodes(open, "draw")
        opened += (inner for inner in nodes_inside(opened) if isinstance(inner.operator, Control))
        return draw_graph(self.engine, opened=opened, collapse=collapse)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture as .svg, .png, .pdf, .dot or .html, or the model as .onnx."""
        if not isinstance(path, str | PathLike):
            raise ArgumentError(f"save takes a path, not {type(path).__name__}.")
        suffix = Path(path).suffix.lower()
        if suffix not in _SUFFIXES:
            raise FormatError(f"cannot save '{path}'. The name must end in one of: {', '.join(_SUFFIXES)}.")
        if suffix != ".onnx":
            self._picture.save(path)
            return
        from ynnviz.formats.export.saving import save_onnx

        save_onnx(self.engine, path)

    @cached_property
    def _picture(self) -> Picture:
        return self.draw()

    def __getstate__(self) -> dict[str, Any]:
        return {"engine": self.engine}

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        bundle = {**self._picture._repr_mimebundle_(), "text/plain": repr(self)}
        if isinstance(self.engine, engine.NarrowedGraph):
            bundle["text/html"] += self.precision().folded_html()
        return bundle

    def __repr__(self) -> str:
        inputs, outputs = ends_of(self.engine)
        operators = plural(len(self.engine.nodes), "operator")
        if isinstance(self.engine, engine.NarrowedGraph) and (names := self.engine.left_wider):
            operators += f" ({quoted(names) if len(names) <= 4 else len(names)} left wider: see precision())"
        return f"<Graph: {operators}, {inputs} -> {outputs}>"


def load(
    source: Source | Any,
    example: Any = None,
    registry: Registry | None = None,
    *,
    shapes: Mapping[str, Any] | None = None,
    signature: str | None = None,
) -> Graph:
    """The graph of an ONNX or TFLite file, or of a PyTorch model.

    `source` is a path, a file's bytes, an `onnx.ModelProto`, a `torch.export.ExportedProgram` or a
    `torch.nn.Module`. A module needs an `example` to be traced with: a tensor, or a tuple or dict of the
    arguments of its `forward`.

    A `registry` supplies the operators that ynnviz does not know. `shapes` fixes, frees or separates
    sizes. It has shapes for inputs, such as `{"x": ("N", 3, 224, 224)}`, or sizes for symbols,
    such as `{"N": 1}`. `signature` picks one of a TFLite file's signatures, and names the inputs and
    outputs as it does.
    """
    from ynnviz.formats import load as formats
    from ynnviz.formats.origin import Origin
    from ynnviz.formats.pytorch import is_torch_source
    from ynnviz.views.progress import progress_bar

    if is_torch_source(source):
        formats.refuse_signature(signature)
        with progress_bar("Exporting", "steps", quiet_seconds=0) as progress:
            return Graph.of(formats.load_torch(source, example, registry, shapes, progress))
    if isinstance(example, Registry) and registry is None:  # A file has no example to come between.
        registry = example
    elif example is not None:
        raise ArgumentError(
            f"only a torch.nn.Module takes an example, and the source is a {type(source).__name__}. "
            "Give a file's sizes as shapes=, and operators as registry=."
        )
    graph = Graph.of(formats.load(source, registry, shapes, signature))
    graph._origin = Origin.of(source, signature)
    return graph
