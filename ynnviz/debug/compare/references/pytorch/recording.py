"""A module's tensors on each sample, and the paths that its faults are charged to."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from ynncore.errors import ArgumentError, Error
from ynncore.graph.feeds import as_inputs
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.variants import fitted
from ynncore.ir.types import Data
from ynncore.text import quoted
from ynnviz.debug.compare.diagnose import edits
from ynnviz.debug.compare.diagnose.remedies import restored, with_settings
from ynnviz.debug.compare.measure import in_sample
from ynnviz.debug.compare.pairs import Pair
from ynnviz.debug.compare.references.pytorch.differences import Difference, difference_behind
from ynnviz.debug.compare.references.pytorch.hooks import Seen, Watch, as_array, watching
from ynnviz.debug.compare.references.pytorch.pairing import SAME, ModulePairing
from ynnviz.debug.compare.references.runtimes import pairs_in_place
from ynnviz.debug.compare.samples import checked_samples
from ynnviz.debug.compare.sides import RecordedSide, Remedy, Sample, Sides, compiler_for
from ynnviz.debug.run.storage import core_operator, settled
from ynnviz.formats.pytorch.failures import example_failure
from ynnviz.formats.pytorch.nesting import ForwardCall, named_results

Invocation = tuple[ForwardCall, Mapping[str, str]]
"""A call of `forward`, and the graph's input for each of its tensors."""


class ModuleRecording(RecordedSide):
    """For each recorded name, `wanted` has the tensor's name in a run, and `owners` the path to blame."""

    title = "PyTorch"
    runs_the_graph = False

    def __init__(
        self, module: Any, calls: Sequence[Invocation], samples: Sequence[Sample], evaluating: bool = False
    ) -> None:
        super().__init__(samples)
        self._module, self._calls, self._evaluating = module, calls, evaluating
        self.wanted: dict[str, str] = {}
        self.owners: dict[str, str] = {}
        self.differences: dict[str, Difference] = {}

    def run(self, number: int) -> tuple[Watch, dict[str, Seen]]:
        """All that was seen on one sample, and the outputs by name."""
        (call, inputs), sample = self._calls[number], self.samples[number]
        device = next((weights.device for weights in self._module.parameters()), "cpu")
        tensors = {name: _as_tensor(sample[ours]).to(device) for name, ours in inputs.items()}
        try:
            with watching(self._module, self._evaluating) as watch:
                watch.inputs = {
                    ours: watch.see(tensors[name], f"input '{name}'", "") for name, ours in inputs.items()
                }
                results = named_results(call.run(self._module, tensors), tensors)
                return watch, {
                    name: watch.see(torch.as_tensor(t), f"output '{name}'", "") for name, t in results.items()
                }
        except Exception as error:
            raise example_failure(type(self._module).__name__, call.arguments, error) from error

    def record(self, number: int) -> Mapping[str, Data]:
        tensors = {seen.name: seen.data for seen in self.run(number)[0].tensors}
        if missing := [name for name in self.wanted.values() if name not in tensors]:
            raise ArgumentError(
                f"the module takes another way than on sample 0, and never gives {quoted(missing, most=3)}. "
                "An exported graph holds only one of the ways. Compare this sample on its own."
            )
        return {name: tensors[seen] for name, seen in self.wanted.items()}

    def owner_of(self, pair: Pair) -> str | None:
        return self.owners.get(pair.second.name or "")

    def remark_on(self, pair: Pair) -> str:
        if (found := self.differences.get(pair.second.name or "")) and found.evidence:
            return found.evidence
        path = self.owner_of(pair)
        return (
            f"In PyTorch it is computed by '{path}'."
            if path
            else "In PyTorch it is computed by the outermost forward."
        )

    def contradicts(self, graph: Graph, nodes: Sequence[Node]) -> bool:
        epsilons = {
            one.node: one.settings["epsilon"]
            for one in self.differences.values()
            if "epsilon" in one.settings
        }
        named = ((node, epsilons.get(graph.node_names[node])) for node in nodes)
        return any(
            wanted is not None and vars(core_operator(node))["epsilon"] != wanted for node, wanted in named
        )

    def remedies(self, graph: Graph, pair: Pair) -> Iterator[Remedy]:
        found = self.differences.get(pair.second.name or "")
        if found is None or found.is_training:
            if not self._evaluating and (found or any(part.training for part in self._module.modules())):
                evaluated = ModuleRecording(self._module, self._calls, self.samples, evaluating=True)
                evaluated.wanted = self.wanted
                evidence = (
                    found.evidence if found else "The two sides agree once the module is in evaluation mode."
                )
                yield Remedy("training mode", evidence, "Call the module's eval().", evaluated)
        elif found.settings:
            yield with_settings(graph, graph.lookup.node(found.node, "compare"), found.settings, "the module")
        elif found.activation:
            source, result = map(graph.lookup.tensor, found.activation[:2])
            edit = edits.with_activation(graph, source, result, found.activation[2])
            yield Remedy("different activation", found.evidence, "Export the module again.", edit)
        else:
            operands = graph.lookup.node(found.node, "compare").inputs
            swaps = {
                operands[place]: restored(operands[place], data) for place, data in found.weights.items()
            }
            yield Remedy(
                "wrong weights", found.evidence, "Export the module again.", edits.with_values(graph, swaps)
            )


def _as_tensor(data: Data) -> Any:
    """A copy, since `forward` may change it in place."""
    if data.dtype.name == "bfloat16":
        return torch.tensor(data.astype("float32")).bfloat16()
    return torch.tensor(data)


def against_module(graph: Graph, module: Any, given: Any) -> Sides:
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(
            "compare: an exported program has no modules to watch. Give the module that it was exported from."
        )
    calls, samples = _invocations(graph, module, given)
    graph = fitted(graph, samples[0])
    recording = ModuleRecording(module, calls, samples)
    with in_sample(0):
        watch, results = recording.run(0)
        pairing = ModulePairing(
            graph, module, watch, samples[0], _converted_inputs(graph, watch) | _outputs(graph, results)
        )
    values: dict[str, Value] = {}
    for value, seen in pairing.claims.items():
        is_converted = seen.name in values  # The graph holds it in two types.
        name = f"{seen.name}, as {graph.value_names[value]}" if is_converted else seen.name
        values[name], recording.wanted[name] = value, seen.name
        if is_converted:
            continue
        recording.owners[name] = seen.owner
        if (found := difference_behind(pairing, value)) is not None:
            recording.differences[name], recording.owners[name] = found, found.path
        elif not pairing.nodes_in.get(seen.owner) and pairing.gap(value, seen) > SAME:
            recording.owners[name] = _first_to_differ(pairing, value)
    if not values:
        raise ArgumentError(
            "the module and the graph have nothing in common: no tensor of one matches a tensor of the "
            "other by "
            f"module path or values. Their outputs are {quoted(results)} and {quoted(graph.outputs)}."
        )
    recording.kept.append({name: pairing.claims[value].data for name, value in values.items()})
    return Sides(
        graph,
        recording,
        samples,
        pairs_in_place(graph, values, recording[0], "module"),
        compiler_for(samples),
    )


def _first_to_differ(pairing: ModulePairing, value: Value) -> str:
    """Among layers that share a node: the one whose input the graph's value still is, or else the first."""
    calls = pairing.layers_behind(value)
    unapplied = (
        call for call in reversed(calls) if call.inputs and pairing.gap(value, call.inputs[0]) <= SAME
    )
    first = next(unapplied, None) or next(iter(calls), None)
    return pairing.claims[value].owner if first is None else first.path


def _converted_inputs(graph: Graph, watch: Watch) -> dict[Value, Seen]:
    """An input that the graph quantizes can be at fault itself."""
    ends = {settled(graph, value): watch.inputs[name] for name, value in graph.inputs.items()}
    return {value: seen for value, seen in ends.items() if value.producer}


def _outputs(graph: Graph, results: Mapping[str, Seen]) -> dict[Value, Seen]:
    """By name, and the rest by position if as many are left on each side."""
    found = {value: results[name] for name, value in graph.outputs.items() if name in results}
    ours = [value for name, value in graph.outputs.items() if name not in results]
    theirs = [seen for name, seen in results.items() if name not in graph.outputs]
    return found | dict(zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ())


def _invocations(graph: Graph, module: Any, given: Any) -> tuple[list[Invocation], list[Sample]]:
    """A sample is a dict of the graph's inputs, or whatever `yv.load` takes as an example."""
    is_one = isinstance(given, Mapping | tuple) or hasattr(given, "shape") or not isinstance(given, Iterable)
    calls: list[Invocation] = []
    samples: list[Sample] = []
    for number, example in enumerate([given] if is_one else given):
        try:
            call = _forward_call(graph, module, example)
            tensors = call.tensors()
            if len(tensors) != len(graph.inputs):
                raise ArgumentError(
                    f"it holds the tensors {quoted(tensors)}, and the graph reads {quoted(graph.inputs)}."
                )
        except Error as error:
            raise type(error)(f"sample {number}: {error}") from None
        inputs = dict(
            zip(tensors, tensors if tensors.keys() == graph.inputs.keys() else graph.inputs, strict=True)
        )
        feeds = {inputs[name]: as_array(tensor) for name, tensor in tensors.items()}
        for sample in checked_samples(graph, feeds, first_number=number):
            calls.append((call, inputs))
            samples.append(sample)
    return calls, samples or list(checked_samples(graph, []))


def _forward_call(graph: Graph, module: Any, example: Any) -> ForwardCall:
    if isinstance(example, Mapping) and example.keys() == graph.inputs.keys():
        example = {name: _as_tensor(data) for name, data in as_inputs(graph, example).items()}
        if not _takes_by_name(module, example):  # The user gave the file's inputs other names.
            example = tuple(example.values())
    return ForwardCall.of(module, example)


def _takes_by_name(module: Any, tensors: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(module.forward).bind(**tensors)
    except TypeError:
        return False
    return True
