"""The arrays that `setup` binds: checked once, and then held still."""

from __future__ import annotations

import math
import mmap
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.feeds import as_input
from ynncore.graph.node import symbols_in
from ynncore.ir.expr import Dim
from ynncore.ir.stage import Array
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data, DType
from ynncore.runtime.call import Invocation
from ynncore.runtime.executable import Executable
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.memory.allocation import allocate, typed
from ynncore.runtime.runner import Runner
from ynncore.runtime.trace import RunTrace

Shape = tuple[int | None, ...]
"""None stands for a size that comes from data."""


class Binding:
    """`arrays` are private views, so nothing that the caller does to an array's shape reaches the driver.

    `converted` has the `feeds` as kernels read them. Where that took a copy, every start copies again.
    `start` gives 0 if the run is over, and otherwise what `finish` takes.
    """

    def __init__(
        self,
        runner: Runner,
        sizes: Mapping[str, int],
        feeds: Mapping[str, Any],
        converted: Mapping[str, Data],
        outputs: Mapping[str, Any],
    ) -> None:
        executable = self.executable = runner.executable
        self.plan, self.sizes = runner.plans[0].at(sizes).plan, dict(sizes)
        self.shapes = [array.shape for array in converted.values()]
        given = {name: feeds[name] for name in converted if isinstance(feeds[name], np.ndarray)}
        self.inputs = {name: np.asarray(given.get(name, array)).view() for name, array in converted.items()}
        shapes = output_shapes(executable, self.plan, sizes)
        shapes = {name: shape for name, shape in shapes.items() if name not in executable.updates}
        self.outputs = _outputs(executable, shapes, self.inputs, outputs)
        fed = {executable.inputs[name]: np.asarray(array).view() for name, array in converted.items()}
        targets = {
            array: np.asarray(self.outputs[name]).view()
            for name, array in executable.outputs.items()
            if name in shapes and None not in shapes[name]
        }
        memory = fed | targets
        self._pins = [pin for array in (*memory.values(), *self.inputs.values()) for pin in _pins(array)]
        self._call = Invocation(executable, self.plan, runner.workspace)
        self.start, self.finish = self._call.start, self._call.finish
        self.arrays: list[Data] = []
        self._segmented: _SegmentedRun | None = None
        if self.plan.segment.ending is None:
            self.arrays = [memory[array] for array in self.plan.segment.external]
            self._call.point_at(self.arrays)
        else:
            self._segmented = _SegmentedRun(runner, list(fed.values()), targets, self.sizes, self.outputs)
            self.start = self._segmented.start
        copies = [
            (name, self.inputs[name], array)
            for name, array in converted.items()
            if array.size and not np.may_share_memory(array, self.inputs[name])
        ]
        if copies:
            self.start = partial(_copy_and_start, copies, self.start)

    def report_to(self, trace: RunTrace) -> None:
        """Has the next run leave its timestamps there. Every run after it needs a trace too."""
        if self._segmented is None:
            trace.switch_on(self._call)
        else:
            self._segmented.trace = trace


@dataclass
class _SegmentedRun:
    """Each run adds the sizes from data to `sizes`, and a fresh array to `outputs` for each that has one."""

    runner: Runner
    inputs: Sequence[Data]
    targets: Mapping[Array, Data]
    sizes: dict[str, int]
    outputs: dict[str, Data]
    trace: RunTrace | None = None

    def start(self) -> int:
        executable = self.runner.executable
        for name in executable.graph.data_sizes:
            self.sizes.pop(name, None)
        results = self.runner.run(self.inputs, self.sizes, self.targets, self.trace)
        for (name, array), result in zip(executable.outputs.items(), results, strict=True):
            if array not in self.targets:
                self.outputs[name] = result
        return 0


def output_shapes(executable: Executable, first: LaunchPlan, sizes: Mapping[str, int]) -> dict[str, Shape]:
    """The outputs' shapes as far as the inputs' `sizes` decide them. `first` is the first segment's plan."""

    def extent(size: Dim) -> int | None:
        if size in first.values:
            return first.values[size]
        return resolve(size, sizes) if sizes.keys() >= symbols_in([size]) else None

    return {name: tuple(map(extent, array.shape)) for name, array in executable.outputs.items()}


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


def _outputs(
    executable: Executable, shapes: Mapping[str, Shape], inputs: Mapping[str, Data], given: Mapping[str, Any]
) -> dict[str, Data]:
    expected = {name: executable.outputs[name] for name in shapes}
    if unknown := [name for name in given if name not in expected]:
        raise ArgumentError(
            f"there is no output named {unknown[0]!r}. The outputs are: {', '.join(map(repr, expected))}."
        )
    others = {f"input '{name}'": array for name, array in inputs.items()}
    outputs = {}
    for name, array in expected.items():
        title, shape, dtype = f"output '{name}'", tuple(size or 0 for size in shapes[name]), array.dtype.numpy
        if name in given:
            if None in shapes[name]:
                raise ArgumentError(
                    f"{title} is {executable.graph.outputs[name]}, whose shape comes from the data, so no "
                    "array can be bound to it. Leave it out, and read it from the dict that setup gives."
                )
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
