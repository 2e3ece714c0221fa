"""From a TFLite file to a graph: choosing the subgraph, and naming its inputs and outputs."""

from __future__ import annotations

from pathlib import Path

from ynncore.errors import ArgumentError, FormatError
from ynncore.graph.checks import collecting
from ynncore.graph.graph import Graph
from ynncore.graph.node import symbols_in
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.text import quoted
from ynnviz.formats.shapes import InputShapes
from ynnviz.formats.tflite.records import ModelRecord, SignatureRecord, corrupt, pick, read_records
from ynnviz.formats.tflite.subgraphs import ImportContext, SubgraphImporter
from ynnviz.formats.tflite.variables import Variables


def import_tflite(
    data: bytes, shapes: InputShapes | None = None, signature: str | None = None, path: Path | None = None
) -> Graph:
    """The file's main subgraph, or that of a signature. Its constants are views of `data`.

    Inputs and outputs are shown under a chosen signature's names, and otherwise under their tensors'. The
    other names work too. `path` is where the file's external buffers are looked for.
    """
    if data[4:8] != b"TFL3":
        raise FormatError(f"this is not a TFLite file: it begins {data[:8]!r}.")
    model = read_records(data, path)
    chosen = _signature(model, signature)
    subgraph = pick(model.subgraphs, chosen.subgraph, "subgraph")
    context = ImportContext(model.subgraphs, shapes)
    variables = Variables(model.subgraphs, [subgraph.tensors[index].name for index in subgraph.inputs])
    main = SubgraphImporter(context, subgraph, variables, DataSizes())

    def names(ports: dict[str, int], indices: tuple[int, ...]) -> list[tuple[str, str, int]]:
        """Each port's name, its other name and its tensor. A signature may give one tensor twice."""
        named = [(key, index) for index in dict.fromkeys(indices) for key in ports if ports[key] == index]
        named += [(main.table.names[index], index) for index in indices if index not in ports.values()]
        named.sort(key=lambda pair: indices.index(pair[1]))
        if signature is None:
            return [(main.table.names[index], key, index) for key, index in named]
        return [(key, main.table.names[index], index) for key, index in named]

    input_names, output_names = names(chosen.inputs, subgraph.inputs), names(chosen.outputs, subgraph.outputs)
    by_index = {index: (name, other) for name, other, index in input_names}
    inputs = [main.declare_input(index, *by_index[index]) for index in subgraph.inputs]
    main.sizes = DataSizes(symbols_in(size for value in inputs for size in value.shape))
    with collecting() as checks:
        main.run(inputs)
    outputs = {name: main.value(index) for name, _, index in output_names}
    outputs |= {f"{variables.name(key)}:next": value for key, value in variables.assigned.items()}
    if not outputs:
        raise corrupt("its graph has no outputs")
    outputs = dict(zip(outputs, main.sizes.attach(list(outputs.values())), strict=True))
    graph = Graph(outputs, [value for value in (*inputs, *variables.inputs.values()) if value.is_input])
    graph.aliases = tuple((other, name) for name, other, _ in (*input_names, *output_names) if other != name)
    # Where only a node's shape is read, the node is gone, but that shape still rests on its checks.
    sound = (value for value in main.values.values() if value not in context.guessed)
    graph.keep_checks(checks, [value.producer for value in sound if value.producer])
    return graph


def _signature(model: ModelRecord, name: str | None) -> SignatureRecord:
    if name is None:
        of_main = (each for each in model.signatures.values() if each.subgraph == 0)
        return next(of_main, SignatureRecord(0, {}, {}))
    if not isinstance(name, str) or name not in model.signatures:
        raise ArgumentError(f"the model has no signature {name!r}. It has: {quoted(model.signatures)}.")
    return model.signatures[name]
