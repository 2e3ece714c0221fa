"""Tensors written by another runtime, as the second side of a comparison."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ynncore.errors import ArgumentError, DTypeError, FormatError
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value
from ynncore.ir.types import Data, DType
from ynnviz.debug.compare.layers import Outline
from ynnviz.debug.compare.pairs import Axes, Evidence, Pair, Sides, closest_layout
from ynnviz.debug.run.storage import Encoding

_ALIKE = 0.2


def read_arrays(path: str | PathLike[str]) -> dict[str, Data] | Data:
    """The arrays of an .npz file by name, or the one array of an .npy file."""
    try:
        with Path(path).expanduser().open("rb") as stream:
            content = np.load(stream, allow_pickle=False)
            return content if isinstance(content, np.ndarray) else {name: content[name] for name in content}
    except OSError as error:
        raise FormatError(f"cannot read '{path}': {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise FormatError(
            f"'{path}' is not an .npy or .npz file of numbers. Write it with np.savez."
        ) from None


def read_dump(given: Any) -> dict[str, Data]:
    """Arrays by name, from a mapping or from the path of an .npz file."""
    arrays = read_arrays(given) if isinstance(given, str | PathLike) else given
    if not isinstance(arrays, Mapping):
        kind = type(arrays).__name__
        raise ArgumentError(f"dumped tensors must be a dict of arrays by name, or an .npz file, not {kind}.")
    dump = {}
    for name, array in arrays.items():
        try:
            data = np.asarray(array)
            dump[str(name)] = data.astype(DType.of(data.dtype).numpy)
        except (ValueError, TypeError):
            raise DTypeError(f"the dumped tensor {name!r} is not an array of numbers.") from None
    return dump


def against_dumps(graph: Graph, given: Any, samples: Sequence[Mapping[str, Data]]) -> Sides:
    """Dumped tensors pair with the graph's by name or, failing that, by their values."""
    dumps = list(map(read_dump, given if isinstance(given, list | tuple) else [given]))
    if len(dumps) != len(samples):
        raise ArgumentError(
            f"there are {len(samples)} samples and {len(dumps)} dumps. Give one dump a sample."
        )
    for number, dump in enumerate(dumps):
        if odd := sorted(dump.keys() ^ dumps[0].keys()):
            raise ArgumentError(f"the dumps of samples 0 and {number} differ: only one holds {odd[0]!r}.")
    outline, known = Outline(graph, samples[0]), graph.lookup.tensors
    pairs: dict[Value, Pair] = {}
    for name in sorted(dumps[0], key=lambda name: name not in known):
        data = dumps[0][name]
        by: Evidence = "name" if name in known else "values"
        options = [v for v in ([known[name]] if name in known else outline.layer_of) if v in outline.layer_of]
        found = [match for v in options if v not in pairs and (match := _match(outline, v, data))]
        if found:
            apart, axes, storage, value = min(found, key=lambda match: match[0])
            if by == "name" or (apart < _ALIKE and data.size > 1):
                pairs[value] = Pair(
                    value, Value(TensorType(storage.dtype, data.shape), name), storage, axes, by
                )
        elif by == "name" and options and options[0] not in pairs:
            raise ArgumentError(
                f"the dumped '{name}' is {data.dtype}{list(data.shape)}, which cannot stand for the graph's "
                f"{options[0].type}. Give it in that shape, and as floats unless the graph's is quantized."
            )
    if not pairs:
        raise ArgumentError(
            "the graph and the dump have nothing in common: no dumped tensor matches one of the graph's by "
            f"name or values. The dump holds: {', '.join(map(repr, list(dumps[0])[:5])) or 'nothing'}."
        )
    ordered = [pairs[value] for value in graph.values if value in pairs]
    contents = [{pair.second: dump[pair.second.name or ""] for pair in ordered} for dump in dumps]
    return Sides(graph, contents, samples, ordered)


def _match(outline: Outline, value: Value, data: Data) -> tuple[float, Axes, Encoding, Value] | None:
    """Dumped floats are real numbers, and dumped integers have the parameters of the graph's tensor."""
    dtype, ours = DType.of(data.dtype), Encoding.of(outline.graph, value)
    if data.size != outline.size(value) or (ours.dtype.is_float and not dtype.is_float):
        return None
    storage = Encoding(dtype, None if dtype.is_float else ours.quantization)
    found = closest_layout(outline.real(value), storage.real(data))
    return found and (*found, storage, value)
