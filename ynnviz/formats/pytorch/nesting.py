"""Tensors inside tuples, dicts and objects, each under one flat name such as "hidden_states_2"."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Names

Visit = Callable[[str, Any], Any]
_DEEPEST = 8


@dataclass(frozen=True)
class ForwardCall:
    """One call of a module's `forward`. `arguments` are by parameter, in the parameters' order."""

    signature: inspect.Signature
    arguments: dict[str, Any]
    float_type: Any
    """The type of the module's weights, which an array of NumPy's default floats takes."""

    @classmethod
    def of(cls, module: Any, example: object) -> ForwardCall:
        """A tuple holds positional arguments, a dict keyword arguments, and anything else the only one."""
        signature = inspect.signature(module.forward)
        floats = (weights.dtype for weights in module.parameters() if weights.is_floating_point())
        float_type = next(floats, torch.get_default_dtype())
        readings: list[tuple[Any, Any]] = [((example,), {})]
        if isinstance(example, Mapping):
            readings = [((), dict(example))]
            if signature.parameters.keys().isdisjoint(example):
                readings.append(((example,), {}))
        elif isinstance(example, tuple | list):
            readings.insert(0, (tuple(example), {}))
        mismatches = []
        for positional, named in readings:
            try:
                return cls(signature, signature.bind(*positional, **named).arguments, float_type)
            except TypeError as mismatch:
                mismatches.append(mismatch)
        raise ArgumentError(
            f"the example does not fit {type(module).__name__}.forward({', '.join(signature.parameters)}): "
            f"{mismatches[0]}. Give a tensor, a tuple of arguments or a dict of them by name."
        )

    def tensors(self) -> dict[str, Any]:
        """The graph's inputs: each tensor or array among the arguments, under its name."""
        found: dict[str, Any] = {}
        self._mapped(lambda name, tensor: found.setdefault(name, _copied(tensor, self.float_type)))
        return found

    def run(self, module: Any, tensors: Mapping[str, Any]) -> Any:
        """Call the module with these tensors in place of the example's."""
        bound = inspect.BoundArguments(self.signature, self._mapped(lambda name, _: tensors[name]))
        return module(*bound.args, **bound.kwargs)

    def _mapped(self, visit: Visit) -> dict[str, Any]:
        names: Names[object] = Names()

        def visit_once(wish: str, tensor: Any) -> Any:
            return visit(names.assign(object(), wish), tensor)

        mapped = {}
        for name, argument in self.arguments.items():
            is_keywords = self.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            mapped[name] = map_tensors(argument, "" if is_keywords else name, visit_once)
        return mapped


def _copied(given: Any, float_type: Any) -> Any:
    if isinstance(given, torch.Tensor):
        return given.detach().to_dense().clone(memory_format=torch.contiguous_format)
    try:
        return torch.tensor(given.copy(), dtype=float_type if given.dtype == np.float64 else None)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"the example has an array of {given.dtype}, which PyTorch cannot take."
        ) from None


def named_results(results: object, inputs: Collection[str] = ()) -> dict[str, Any]:
    """The graph's outputs: the tensors in what `forward` returned, named by their keys, or "output"."""
    is_keyed = _parts(results) is not None and not _is_positional(results)
    names: Names[object] = Names()
    found: dict[str, Any] = {}

    def visit(wish: str, tensor: Any) -> Any:
        found[names.assign(object(), f"{wish}_out" if wish in inputs else wish)] = tensor
        return tensor

    map_tensors(results, "" if is_keyed else "output", visit)
    return found


def map_tensors(item: Any, name: str, visit: Visit, depth: int = 0) -> Any:
    """`item` with `visit(name, tensor)` for each tensor in it. What holds one is copied, not changed."""
    if isinstance(item, torch.Tensor | np.ndarray):
        return visit(name, item)
    if depth == _DEEPEST or (parts := _parts(item)) is None:
        return item
    mapped = {
        key: map_tensors(part, f"{name}_{key}" if name else str(key), visit, depth + 1)
        for key, part in parts.items()
    }
    if all(mapped[key] is part for key, part in parts.items()):
        return item
    if isinstance(item, tuple | list):
        items = list(mapped.values())
        return type(item)(*items) if hasattr(item, "_fields") else type(item)(items)
    twin = copy.copy(item)
    for key, part in mapped.items():
        (twin if isinstance(item, Mapping) else vars(twin))[key] = part
    return twin


def _is_positional(item: object) -> bool:
    return isinstance(item, tuple | list) and not hasattr(item, "_fields")


def _parts(item: Any) -> dict[Any, Any] | None:
    """What a container holds, or an object such as a dataclass or a key-value cache."""
    if isinstance(item, Mapping):
        return dict(item)
    if isinstance(item, tuple | list):
        return dict(zip(getattr(item, "_fields", range(len(item))), item, strict=True))
    if isinstance(item, torch.Tensor) or callable(item) or not hasattr(item, "__dict__"):
        return None
    return {key: part for key, part in vars(item).items() if not key.startswith("_")}
