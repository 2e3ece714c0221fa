"""What running a model in another installed runtime needs, whichever it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ynncore.errors import Error, UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value
from ynncore.ir.types import Data, DType
from ynnviz.debug.compare.pairs import Evidence, Pair
from ynnviz.debug.run.storage import Encoding

_LONGEST_MESSAGE = 400


def optional(module: str, package: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UnsupportedError(
            f"compare: this reference needs the package {package}. Install it with: pip install {package}"
        ) from None


@contextmanager
def failures_of(title: str) -> Iterator[None]:
    """Another runtime raises classes of its own."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        message = " ".join(str(error).split())[:_LONGEST_MESSAGE].rstrip(".")
        raise UnsupportedError(
            f"{title} cannot run this model: {message}. Compare with another reference."
        ) from None


def pairs_in_place(
    graph: Graph, values: Mapping[str, Value], tensors: Mapping[str, Data], by: Evidence = "name"
) -> list[Pair]:
    """Pairs for recorded tensors that are laid out as the `values` of their names, in the graph's order."""
    pairs: dict[Value, list[Pair]] = {}
    for name, value in values.items():
        dtype, ours = DType.of(tensors[name].dtype), Encoding.of(graph, value)
        storage = Encoding(dtype, None if dtype.is_float else ours.quantization)
        second = Value(TensorType(dtype, tensors[name].shape), name)
        pairs.setdefault(value, []).append(Pair(value, second, storage, tuple(range(value.rank)), by))
    return [pair for value in graph.values for pair in pairs.get(value, ())]
