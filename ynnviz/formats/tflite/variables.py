"""Variables as plain values: a variable's first value is an input, and its last one an output."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from ynncore.graph.graph import Names
from ynncore.graph.limits import MAX_NESTING
from ynncore.graph.node import TensorType, Value
from ynncore.ir.types import Data
from ynnviz.formats.tflite.records import OperatorRecord, Subgraph, pick

SUBGRAPH_OPTIONS = {
    "IF": ("ThenSubgraphIndex", "ElseSubgraphIndex"),
    "WHILE": ("CondSubgraphIndex", "BodySubgraphIndex"),
    "STABLEHLO_COMPOSITE": ("DecompositionSubgraphIndex",),
}


@dataclass(frozen=True)
class Handle:
    """The variable that a resource tensor stands for. A recurrent state's container is its own place."""

    container: str | tuple[Subgraph, int]
    name: str

    @staticmethod
    def of_operator(step: OperatorRecord) -> Handle:
        container, name = (step.options.get(field) or b"" for field in ("Container", "SharedName"))
        return Handle(container.decode(errors="replace"), name.decode(errors="replace"))

    @staticmethod
    def of_state(subgraph: Subgraph, index: int) -> Handle:
        return Handle((subgraph, index), subgraph.tensors[index].name)


Written = dict[Handle, tuple[Subgraph, int] | None]
"""For each variable that an operator may write, a tensor that declares its type, if there is one."""


class Variables:
    """What each variable holds at one point of a run. All points share the `inputs` and `initial` values."""

    def __init__(self, subgraphs: Sequence[Subgraph], taken: Iterable[str]) -> None:
        self.subgraphs = subgraphs
        self.initial: dict[Handle, Value] = {}
        self.inputs: dict[Handle, Value] = {}
        self.assigned: dict[Handle, Value] = {}
        steps = (step for subgraph in subgraphs for step in subgraph.operators)
        handles = {Handle.of_operator(step) for step in steps if step.kind == "VAR_HANDLE"}
        self._namesakes = Counter(handle.name for handle in handles)
        self._written: dict[object, Written] = {}
        self._names: Names[Handle | str] = Names()
        for name in taken:
            self._names.assign(name, name)

    def branch(self, assigned: Mapping[Handle, Value]) -> Variables:
        """The variables inside a branch or a loop, whose assignments do not reach these."""
        inner = copy(self)
        inner.assigned = {**self.assigned, **assigned}
        return inner

    def name(self, handle: Handle) -> str:
        """Its container is part of it only where the name alone would not do."""
        wish = handle.name or "variable"
        if isinstance(handle.container, str) and handle.container and self._namesakes[handle.name] > 1:
            wish = f"{handle.container}/{wish}"
        return self._names.assign(handle, wish)

    def read(self, handle: Handle, declared: TensorType) -> Value:
        if handle in self.assigned:
            return self.assigned[handle]
        if handle not in self.inputs:
            default: Data | None = None
            if (first := self.initial.get(handle)) is not None:
                default = first.data
                pairs = zip(declared.shape, first.shape, strict=False)
                fits = len(declared.shape) == first.rank and all(
                    a == b for a, b in pairs if isinstance(a, int)
                )
                declared = replace(first.type, shape=declared.shape) if fits else first.type
            elif not isinstance(handle.container, str):
                zero = 0 if declared.quantization is None else declared.quantization.zero_point.flat[0]
                default = np.array(zero, declared.dtype.numpy)
            self.inputs[handle] = Value(declared, self.name(handle), default=default)
        return self.inputs[handle]

    def written_by(
        self, step: OperatorRecord, subgraph: Subgraph, handles: Mapping[int, Handle], depth: int = 0
    ) -> Written:
        """What the operator may write, in its subgraphs too. `handles` are those of the tensors around it."""
        states = (index for index in step.inputs if index >= 0 and subgraph.tensors[index].is_variable)
        written: Written = {Handle.of_state(subgraph, index): (subgraph, index) for index in states}
        given = [handles.get(index) for index in step.inputs]
        if step.is_custom:
            return written | dict.fromkeys(filter(None, given))
        if step.kind == "ASSIGN_VARIABLE" and len(given) == 2 and given[0] is not None:
            return {given[0]: (subgraph, step.inputs[1])}
        operands = given[1:] if step.kind == "IF" else given
        for option in SUBGRAPH_OPTIONS.get(step.kind, ()) if depth < MAX_NESTING else ():
            inner = pick(self.subgraphs, step.options.get(option, 0), "subgraph")
            written |= self._written_in(inner, tuple(operands), depth + 1)
        return written

    def _written_in(self, subgraph: Subgraph, operands: tuple[Handle | None, ...], depth: int) -> Written:
        if (subgraph, operands) not in self._written:
            written = self._written[subgraph, operands] = {}
            handles = {
                index: handle for index, handle in zip(subgraph.inputs, operands, strict=False) if handle
            }
            for step in subgraph.operators:
                if step.kind == "VAR_HANDLE":
                    handles |= dict.fromkeys(step.outputs, Handle.of_operator(step))
                if step.kind == "WHILE":
                    passed = zip(step.outputs, step.inputs, strict=False)
                    handles |= {result: handles[index] for result, index in passed if index in handles}
                written |= self.written_by(step, subgraph, handles, depth)
        return self._written[subgraph, operands]
