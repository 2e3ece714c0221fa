"""The table of operators that ONNX has its own counterpart to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from ynncore.graph.node import Node
from ynncore.graph.operator import Operator
from ynncore.ir.types import DType
from ynnviz.formats.export.wires import Wire

Rule: TypeAlias = Callable[..., Wire | Sequence[Wire] | None]
"""Takes an operator, its node and its inputs' wires. None says that the counterpart does not fit."""
RULES: dict[type[Operator], Rule] = {}
RULES_FOR_EMPTY_INPUTS: dict[type[Operator], Rule] = {}
"""Runtimes often refuse empty operands, so most operators then go by their definitions, which drop them."""
AnyRule = TypeVar("AnyRule", bound=Rule)


def exports(*operators: type[Any], with_empty_inputs: bool = False) -> Callable[[AnyRule], AnyRule]:
    """Register a rule for these classes alone, since a subclass computes something else."""

    def register(rule: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(operators, rule))
        if with_empty_inputs:
            RULES_FOR_EMPTY_INPUTS.update(dict.fromkeys(operators, rule))
        return rule

    return register


def on_plain_floats(node: Node) -> bool:
    """Whether the inputs share one float type that is computed in float32, as most runtimes need."""
    first = node.inputs[0].dtype
    return first.arithmetic is DType.F32 and all(value.dtype is first for value in node.inputs)
