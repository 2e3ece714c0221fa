"""The inputs that a comparison or a search runs on, as users give them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ynncore.errors import ArgumentError, Error, ShapeError
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.variants import fitted
from ynncore.ir.expr import Symbol
from ynncore.ir.types import Data


def checked_samples(
    graph: Graph, samples: Any, singly: bool = False, first_number: int = 0
) -> list[dict[str, Data]]:
    """Private copies of dicts of inputs. A dict may lack the batch axis, or hold several samples.

    With `singly`, a batch is split into batches of one.
    """
    example = "[{" + ", ".join(f"{name!r}: array" for name in graph.inputs) + "}, ...]"
    given = [samples] if isinstance(samples, Mapping) or not isinstance(samples, Iterable) else samples
    checked = []
    for number, sample in enumerate(given, first_number):
        if not isinstance(sample, Mapping):
            raise ArgumentError(
                f"samples must be dicts of inputs, as in {example}, but sample {number} is of type "
                f"{type(sample).__name__}."
            )
        try:
            for feeds in _split(graph, as_inputs(graph, sample), singly):
                bind_sizes(fitted(graph, feeds), {name: data.shape for name, data in feeds.items()})
                checked.append({name: data.copy() for name, data in feeds.items()})
        except Error as error:
            raise type(error)(f"sample {number}: {error}") from None
    if not checked:
        raise ArgumentError(f"the list of samples is empty. Give at least one, as in {example}.")
    return checked


def _split(graph: Graph, arrays: Mapping[str, Data], singly: bool) -> list[dict[str, Data]]:
    columns = []
    for name, value in graph.inputs.items():
        data, lead = arrays[name], value.shape[:1]
        is_batch = lead == (1,) or (bool(lead) and isinstance(lead[0], Symbol))
        if is_batch and data.ndim == value.rank - 1:
            data = data[None]
        elif is_batch and data.ndim == value.rank and len(data) > 1 and (singly or lead == (1,)):
            data = data[:, None]
        columns.append([data[row, ...] for row in range(len(data))] if data.ndim > value.rank else [data])
    if len(counts := {len(column) for column in columns}) > 1:
        raise ShapeError(f"the inputs hold different numbers of samples: {sorted(counts)}.")
    return (
        [dict(zip(graph.inputs, row, strict=True)) for row in zip(*columns, strict=True)] if columns else [{}]
    )


def takes_batches(graph: Graph) -> bool:
    """Whether every input has the same symbolic size on its first axis."""
    leads = {value.shape[0] if value.rank > 1 else None for value in graph.inputs.values()}
    return len(leads) == 1 and isinstance(leads.pop(), Symbol)


def count_samples(graph: Graph, samples: Sequence[Mapping[str, Data]]) -> int:
    """A batch counts as the samples in it."""
    if not takes_batches(graph):
        return len(samples)
    return sum(len(next(iter(sample.values()))) for sample in samples)


def input_with_nan(sample: Mapping[str, Data]) -> str | None:
    return next((name for name, data in sample.items() if np.any(data != data)), None)
