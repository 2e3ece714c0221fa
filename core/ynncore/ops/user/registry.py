"""Implementations by name, and the nodes that they make."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ynncore.errors import ArgumentError, Error, RunError
from ynncore.graph.node import Node, Value
from ynncore.graph.site import Site
from ynncore.ops.user.calls import Subgraph


@dataclass(frozen=True)
class Registered(Subgraph):
    """What a kernel made of its operands. It keeps enough for another kernel of that name to start again.

    `present` says for each operand whether it was given. Those that were are the node's first inputs.
    """

    present: tuple[bool, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    made_by: object = field(default=None, compare=False)

    @property
    def attributes(self) -> dict[str, Any]:
        return {
            name: f"[{','.join(map(str, value.shape))}]" if isinstance(value, np.ndarray) else value
            for name, value in self.settings.items()
        }


@dataclass(frozen=True)
class Implementation:
    """`define(operands, attributes)` gives the results. The parameters in `signature` declare both."""

    name: str
    signature: inspect.Signature
    define: Callable[[Sequence[Value | None], Mapping[str, Any]], Sequence[Value]]
    token: object = field(default_factory=object)
    """Marks this kernel's nodes, and unlike its functions can be pickled with them."""

    def node(
        self,
        operands: Sequence[Value | None],
        attributes: Mapping[str, Any],
        name: str | None,
        output_names: Sequence[str | None] = (),
        title: str | None = None,
        site: Site | None = None,
    ) -> Node:
        """One node for the results. Whatever the definition raises is the cause of an error that names it."""
        title = title or (f"{self.name} '{name}'" if name else self.name)
        try:
            self.signature.bind(*operands, **attributes)
        except TypeError as error:
            given = ", ".join(f"{key}=..." for key in attributes) or "no attributes"
            raise ArgumentError(
                f"{title} has {len(operands)} operand(s) and {given}, but its kernel takes {self.signature}: "
                f"{error}. Declare each attribute as a parameter."
            ) from None
        try:
            results = self.define(operands, attributes)
        except Error as error:
            raise type(error)(f"{title}: {error}") from error
        except Exception as error:
            raise RunError(f"{title}: its definition raised {type(error).__name__}: {error}") from error
        if len(results) < len(output_names):
            raise ArgumentError(
                f"{title} has {len(output_names)} results, but its kernel gives {len(results)}."
            )
        operator, inputs = Registered.between(
            self.name,
            [value for value in operands if value is not None],
            results,
            present=tuple(value is not None for value in operands),
            settings=dict(attributes),
            made_by=self.token,
        )
        return Node(operator, inputs, name, output_names, site=site)


class Registry:
    """Kernels by name. Those of `base`, as it is when they are asked for, are here too unless overridden."""

    def __init__(self, base: Registry | None = None) -> None:
        self._base = base
        self._own: dict[str, Implementation] = {}

    @property
    def kernels(self) -> dict[str, Implementation]:
        return ({} if self._base is None else self._base.kernels) | self._own


def kernels_of(registry: object) -> dict[str, Implementation]:
    if registry is not None and not isinstance(registry, Registry):
        raise ArgumentError(f"registry must be a yv.Registry, not {type(registry).__name__}.")
    return {} if registry is None else registry.kernels
