"""What a rewrite rule is."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Operator
from ynncore.ir.expr import Op
from ynncore.passes.uses import Uses


@dataclass(frozen=True)
class Obstacle:
    """Why a rule left alone a pattern that it matched: "`subject` was not `action`, because `reason`"."""

    subject: Node
    action: str
    reason: str
    others: tuple[Node, ...] = ()


def not_merged(subject: Node, target: Node, reason: str) -> Obstacle:
    return Obstacle(subject, f"merged into {target}", reason, (target,))


Outcome: TypeAlias = Value | tuple[Value, ...] | Obstacle | None
"""What replaces the node's outputs, or the obstacle, or None where the pattern is not there."""

Trigger: TypeAlias = type[Operator] | Op
"""The operators that a pattern can end in: a class, or the primitive of a `Math` operator."""


@dataclass(frozen=True)
class Rule:
    """A rewrite. `merges` says that it joins or removes operators, which `fuse=False` forbids."""

    name: str
    formula: str
    triggers: tuple[Trigger, ...]
    apply: Callable[[Node, Uses], Outcome]
    merges: bool = True


def _formula(function: Callable[..., Outcome]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


def rule(*triggers: Trigger, merges: bool = True) -> Callable[[Callable[[Node], Outcome]], Rule]:
    """Make a rule of a function that looks at a node and its producers. Its docstring is the formula."""

    def make(function: Callable[[Node], Outcome]) -> Rule:
        return Rule(function.__name__, _formula(function), triggers, lambda node, _: function(node), merges)

    return make


def fusion(*triggers: Trigger) -> Callable[[Callable[[Node, Uses], Outcome]], Rule]:
    """Like `rule`, for a function that must also know who else reads the values that it absorbs."""
    return lambda function: Rule(function.__name__, _formula(function), triggers, function)
