"""IF and WHILE. The variables that their subgraphs write are threaded through as further results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.checks import collecting
from ynncore.graph.node import Node, Value, nodes_of
from ynncore.graph.operator import Unknown
from ynncore.ops.control.building import Iteration, branches, loop
from ynncore.ops.dynamic.sizes import DataSizes
from ynnviz.formats.tflite.records import Subgraph
from ynnviz.formats.tflite.variables import Handle, Variables

Operand: TypeAlias = Value | Handle
RunSubgraph: TypeAlias = Callable[[Subgraph, Sequence[Operand], Variables, DataSizes], list[Operand]]


class ControlImporter:
    """Imports one operator. `written` has what each variable that it may write holds before it."""

    def __init__(
        self,
        run: RunSubgraph,
        operands: Sequence[Operand],
        variables: Variables,
        written: Mapping[Handle, Value],
        sizes: DataSizes,
    ) -> None:
        self.run, self.operands, self.variables, self.written, self.sizes = (
            run,
            operands,
            variables,
            written,
            sizes,
        )
        given = (operand for operand in operands if isinstance(operand, Value))
        self.outside = {*given, *variables.assigned.values(), *written.values()}

    def if_(self, then: Subgraph, otherwise: Subgraph, names: Sequence[str]) -> list[Operand]:
        condition, *operands = self.operands

        def branch(subgraph: Subgraph) -> Callable[[DataSizes], list[Value]]:
            def results(sizes: DataSizes) -> list[Value]:
                inner = self.variables.branch({})
                with collecting():  # What a branch needs of the sizes holds only if it runs.
                    made = _values(self.run(subgraph, operands, inner, sizes))
                return self._runnable([*made, *self._held(inner)])

            return results

        (condition,) = _values([condition])
        node = branches(condition, branch(then), branch(otherwise), self.outside, self.sizes)
        return list(self._finish(node, names))

    def while_(self, test: Subgraph, body: Subgraph, names: Sequence[str]) -> list[Operand]:
        if not len(self.operands) == len(body.inputs) == len(body.outputs) == len(names):
            raise FormatError("its operands, its results and its body's differ in number.")
        # What the body only hands on, such as weights, stays outside the state, and so stays constant.
        carried = [
            place
            for place, operand in enumerate(self.operands)
            if isinstance(operand, Value) and body.inputs[place] != body.outputs[place]
        ]

        def with_state(state: Sequence[Value]) -> list[Operand]:
            by_place = dict(zip(carried, state, strict=False))
            return [by_place.get(place, operand) for place, operand in enumerate(self.operands)]

        def iterate(sizes: DataSizes, number: Value, state: Sequence[Value]) -> Iteration:
            inner = self.variables.branch(dict(zip(self.written, state[len(carried) :], strict=True)))
            with collecting():
                after = self.run(body, with_state(state), inner, sizes)
                (goes_on,) = _values(self.run(test, after, inner, sizes))
            results = [*_values([after[place] for place in carried]), *self._held(inner)]
            self._runnable([goes_on, *results])
            return Iteration(goes_on, results)

        (starts,) = _values(self.run(test, self.operands, self.variables, self.sizes))
        self.outside.update(self.variables.assigned.values())
        state = [*_values([self.operands[place] for place in carried]), *self._held(self.variables)]
        node = loop(None, starts, state, iterate, self.outside, self.sizes)
        return with_state(self._finish(node, [names[place] for place in carried]))

    def _held(self, variables: Variables) -> list[Value]:
        return [variables.assigned.get(handle, before) for handle, before in self.written.items()]

    def _runnable(self, results: list[Value]) -> list[Value]:
        for node in nodes_of(results, self.outside):
            if isinstance(node.operator, Unknown):
                raise UnsupportedError(f"it holds {node}, which cannot run: {node.operator.reason}")
        return results

    def _finish(self, node: Node, names: Sequence[str]) -> Sequence[Value]:
        """The operator's own results. The others go to the variables."""
        if len(node.outputs) != len(names) + len(self.written):
            raise FormatError(
                f"it has {len(names)} outputs, but gives {len(node.outputs) - len(self.written)}."
            )
        results = Node(node.operator, node.inputs, next(iter(names), None), names).outputs
        self.variables.assigned.update(zip(self.written, results[len(names) :], strict=True))
        self.sizes.note(results)
        return results[: len(names)]


def _values(operands: Sequence[Operand]) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    if len(values) < len(operands):
        raise UnsupportedError("it chooses among variables as it runs.")
    return values
