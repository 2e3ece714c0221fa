"""Writing a graph as an ONNX file, with its weights in a second file if one cannot hold them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from onnx import TensorProto, numpy_helper

from ynncore.counts import ceil_div, round_up
from ynncore.graph.graph import Graph
from ynncore.ir.types import Data, DType
from ynnviz.formats.export.model import assemble, embed, fits_one_file
from ynnviz.formats.export.wires import type_code
from ynnviz.formats.files import write_file, write_files

_LEAST_BYTES = 1024
"""A smaller tensor stays in the model, where runtimes look for shapes and axes."""
_ALIGNMENT = 4096
"""A runtime can map a tensor into memory if it starts on a page."""


def save_onnx(graph: Graph, path: str | os.PathLike[str]) -> None:
    model, weights = assemble(graph)
    if fits_one_file(weights):
        write_file(path, embed(model, weights).SerializeToString())
        return
    beside = Path(f"{os.fspath(path)}.data")
    external = {name: data for name, data in weights.items() if data.nbytes >= _LEAST_BYTES}
    embed(model, {name: data for name, data in weights.items() if name not in external})
    offset = 0
    for name, data in external.items():
        dtype = DType.of(data.dtype)
        length = ceil_div(data.size * dtype.bits, 8)
        tensor = TensorProto(name=name, data_type=type_code(dtype), dims=data.shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": beside.name, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        model.graph.initializer.append(tensor)
        offset += round_up(length, _ALIGNMENT)
    write_files({beside: _contents(list(external.values())), path: [model.SerializeToString()]})


def _contents(weights: list[Data]) -> Iterator[bytes]:
    """One tensor at a time, so that saving needs little memory beyond the graph's."""
    for data in weights:
        is_packed = DType.of(data.dtype).bits < 8
        content = numpy_helper.from_array(data).raw_data if is_packed else data.tobytes()
        yield content
        yield bytes(-len(content) % _ALIGNMENT)
