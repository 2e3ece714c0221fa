"""The arrays that `setup` binds: checked once, and then held still."""

from __future__ import annotations

import math
import mmap
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.feeds import as_input
from ynncore.ir.types import Data, DType
from ynncore.runtime.call import Invocation
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.memory.allocation import allocate, typed
from ynncore.runtime.memory.workspace import Workspace


class Binding(Invocation):
    """`arrays` are private views, so nothing that the caller does to an array's shape reaches the driver.

    `converted` has the `feeds` as kernels read them. Where that took a copy, every start copies again.
    """

    def __init__(
        self,
        layout: LaunchPlan,
        workspace: Workspace,
        feeds: Mapping[str, Any],
        converted: Mapping[str, Data],
        outputs: Mapping[str, Any],
    ) -> None:
        given = {name: feeds[name] for name in converted if isinstance(feeds[name], np.ndarray)}
        self.inputs = {name: np.asarray(given.get(name, array)).view() for name, array in converted.items()}
        self.outputs = _outputs(layout, self.inputs, outputs)
        super().__init__(layout, workspace)
        self.arrays = [np.asarray(array).view() for array in (*converted.values(), *self.outputs.values())]
        self._pins = [pin for array in (*self.arrays, *self.inputs.values()) for pin in _pins(array)]
        self.point_at(self.arrays)
        copies = [
            (name, self.inputs[name], array)
            for name, array in converted.items()
            if array.size and not np.may_share_memory(array, self.inputs[name])
        ]
        if copies:
            self.start = partial(_copy_and_start, copies, self.start)


def _copy_and_start(copies: Sequence[tuple[str, Data, Data]], start: Callable[[], int]) -> int:
    for name, source, copy in copies:
        copy[...] = as_input(name, source, DType.of(copy.dtype))
    return start()


def _pins(owner: object) -> Iterator[object]:
    """NumPy will not resize an array that is weakly referenced, nor Python a buffer that is exported."""
    while isinstance(owner, np.ndarray):
        yield weakref.ref(owner)
        owner = owner.base
    if isinstance(owner, bytearray | mmap.mmap | memoryview):
        yield memoryview(owner)


def _outputs(layout: LaunchPlan, inputs: Mapping[str, Data], given: Mapping[str, Any]) -> dict[str, Data]:
    expected = layout.executable.outputs
    if unknown := [name for name in given if name not in expected]:
        raise ArgumentError(
            f"there is no output named {unknown[0]!r}. The outputs are: {', '.join(map(repr, expected))}."
        )
    others = {f"input '{name}'": array for name, array in inputs.items()}
    outputs = {}
    for name, array in expected.items():
        title, shape, dtype = f"output '{name}'", layout.shapes[array], array.dtype.numpy
        if name in given:
            _check_output(title, given[name], shape, dtype, others)
            outputs[name] = others[title] = given[name]
        else:
            memory = allocate(math.prod(shape) * dtype.itemsize, title)
            memory.fill(0)
            outputs[name] = typed(memory, shape, dtype)
    return outputs


def _check_output(
    title: str, array: Any, shape: tuple[int, ...], dtype: np.dtype[Any], others: Mapping[str, Data]
) -> None:
    remedy = f"Pass np.empty({shape}, '{dtype}'), or leave it out."
    if not isinstance(array, np.ndarray):
        raise ArgumentError(
            f"{title} needs a NumPy array to write into, not {type(array).__name__}. {remedy}"
        )
    if array.dtype != dtype:
        raise DTypeError(f"{title} is {dtype}, but the array given is {array.dtype}. {remedy}")
    if array.shape != shape:
        raise ShapeError(f"{title} has shape {shape}, but the array given has {array.shape}. {remedy}")
    for flag, fault in (("W", "read-only"), ("C", "not contiguous"), ("A", "not aligned")):
        if not array.flags[flag]:  # type: ignore[index]
            raise ArgumentError(f"the array given for {title} is {fault}. {remedy}")
    for other, taken in others.items():
        if np.may_share_memory(array, taken):
            raise ArgumentError(f"the array given for {title} shares memory with {other}. {remedy}")
