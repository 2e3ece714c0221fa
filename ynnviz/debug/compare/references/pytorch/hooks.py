"""One run of a module, with a copy of each tensor that goes into or comes out of any of its parts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ynncore.arrays import to_numpy
from ynncore.ir.types import Data


@dataclass(frozen=True, eq=False)
class Seen:
    """A tensor as it was when first seen. `owner` is the path of the module whose own code computed it.

    `name` is the same in every run that makes the same calls, and `place` counts the tensors before.
    """

    name: str
    owner: str
    data: Data
    place: int
    is_unchanged: bool
    """Whether a layer only handed on a tensor that was seen before."""


@dataclass(eq=False)
class ModuleCall:
    """A call is a `layer` if it calls no other module."""

    path: str
    module: Any
    title: str
    inputs: list[Seen] = field(default_factory=list)
    outputs: list[Seen] = field(default_factory=list)
    is_layer: bool = True


class Watch:
    """`calls` are in the order in which they ended."""

    def __init__(self) -> None:
        self.tensors: list[Seen] = []
        self.calls: list[ModuleCall] = []
        self.inputs: dict[str, Seen] = {}
        self._open: list[ModuleCall] = []
        self._counts: Counter[str] = Counter()
        # Holding the tensor keeps its id from being reused. An in-place operator changes its version.
        self._latest: dict[int, tuple[Any, int, Seen]] = {}

    def see(self, tensor: Any, name: str, owner: str, anew: bool = False) -> Seen:
        """With `anew`, a tensor that was seen before gets a second entry: a layer has handed it on."""
        version = 0 if tensor.is_inference() else tensor._version
        _, known_version, known = self._latest.get(id(tensor), (None, -1, None))
        known = known if known_version == version else None
        if known is not None and not anew:
            return known
        data = as_array(tensor) if known is None else known.data
        seen = Seen(name, owner, data, len(self.tensors), known is not None)
        self.tensors.append(seen)
        self._latest[id(tensor)] = tensor, version, seen
        return seen

    def enter(self, path: str, module: Any, arguments: Any) -> None:
        self._counts[path] += 1
        title = path or type(module).__name__
        call = ModuleCall(
            path, module, title if self._counts[path] == 1 else f"{title} (call {self._counts[path]})"
        )
        caller = self._open[-1].path if self._open else ""
        for place, tensor in enumerate(_tensors_in(arguments)):
            call.inputs.append(self.see(tensor, f"input {place} of {call.title}", caller))
        if self._open:
            self._open[-1].is_layer = False
        self._open.append(call)

    def leave(self, path: str, results: Any) -> None:
        while (call := self._open.pop()).path != path:  # A part raised, and its caller went on.
            pass
        for place, tensor in enumerate(_tensors_in(results)):
            name = f"output {place} of {call.title}" if place else call.title
            call.outputs.append(self.see(tensor, name, path, anew=call.is_layer))
        self.calls.append(call)


def as_array(tensor: Any) -> Data:
    """A copy."""
    return np.array(to_numpy(tensor), order="C")


def _tensors_in(item: Any) -> Iterator[Any]:
    """Those that a graph could hold, inside any tuples, lists and dicts."""
    if isinstance(item, torch.Tensor):
        if item.layout is torch.strided and not (item.is_complex() or item.is_quantized or item.is_nested):
            yield item
    elif isinstance(item, tuple | list | dict):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _tensors_in(part)


@contextmanager
def watching(module: Any, evaluating: bool = False) -> Iterator[Watch]:
    """Afterwards the module has no hooks of ours, and the flags, buffers and random state that it had."""
    watch = Watch()

    def before(path: str) -> Callable[..., None]:
        return lambda part, positional, named: watch.enter(path, part, (positional, named))

    def after(path: str) -> Callable[..., None]:
        return lambda part, arguments, results: watch.leave(path, results)

    with ExitStack() as stack, torch.no_grad(), torch.random.fork_rng(devices=[]):
        for path, part in module.named_modules():
            if not isinstance(part, torch.jit.ScriptModule):  # It takes no hooks.
                stack.enter_context(part.register_forward_pre_hook(before(path), with_kwargs=True))
                stack.enter_context(part.register_forward_hook(after(path)))
            stack.callback(setattr, part, "training", part.training)
            part.training = part.training and not evaluating
            if part.training:  # A batch norm updates its statistics in place, so it is given copies.
                stack.callback(part._buffers.update, dict(part._buffers))
                part._buffers.update({name: data.clone() for name, data in part.named_buffers(recurse=False)})
        yield watch
