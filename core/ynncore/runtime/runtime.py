"""Reshape, setup, invoke and run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ynncore.counts import whole_number
from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.feeds import as_inputs, check_input_names
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.runtime.binding import Binding
from ynncore.runtime.call import Invocation
from ynncore.runtime.executable import Executable
from ynncore.runtime.launch_plan import LaunchPlan, plan_arena
from ynncore.runtime.memory.allocation import Recycler
from ynncore.runtime.memory.plan import MemoryPlan
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.native import tables as t
from ynncore.runtime.profiling.measure import MAX_RUNS, measure
from ynncore.runtime.profiling.times import Profile
from ynncore.target.cpu import usable_cores

Shapes = tuple[tuple[int, ...], ...]

_RECENT_SHAPES = 16
_RECYCLED_BYTES = 32 << 10
"""From this size up, an output is aligned and its memory is recycled."""
_CONTIGUOUS_AND_ALIGNED = 0x101
"""NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED"""


def thread_count(threads: int | None) -> int:
    return (
        min(usable_cores(), t.MAX_THREADS)
        if threads is None
        else whole_number("threads", threads, 1, t.MAX_THREADS)
    )


class _Reshaped(Invocation):
    """What `run` needs at one set of input `shapes`: a way to make each output."""

    def __init__(self, layout: LaunchPlan, workspace: Workspace, recyclers: Mapping[str, Recycler]) -> None:
        super().__init__(layout, workspace)
        executable = layout.executable
        self.shapes = [layout.shapes[array] for array in executable.inputs.values()]
        self.outputs: list[tuple[str, Callable[[], Data]]] = []
        for name, array in executable.outputs.items():
            shape = layout.shapes[array]
            is_large = math.prod(shape) * array.dtype.bytes >= _RECYCLED_BYTES
            make: Callable[..., Data] = recyclers[name].take if is_large else np.empty
            self.outputs.append((name, partial(make, shape, array.dtype.numpy)))


class Runtime:
    """An executable with a thread count and a workspace. Any thread may call it, and calls take turns."""

    def __init__(
        self, executable: Executable, threads: int | None = None, workspace: Workspace | None = None
    ) -> None:
        self.executable, self.schedule, self.graph = executable, executable.schedule, executable.graph
        self.threads = thread_count(threads)
        self._shared = workspace
        self.workspace = Workspace() if workspace is None else workspace
        self.binding: Binding | None = None
        self._recent: dict[Shapes, _Reshaped] = {}
        self._current: _Reshaped | None = None
        self._input_types = [(name, array.dtype.numpy) for name, array in executable.inputs.items()]
        self._recyclers = {name: Recycler(name) for name in executable.outputs}
        if all(isinstance(size, int) for array in executable.inputs.values() for size in array.shape):
            self.reshape({})

    @property
    def sizes(self) -> dict[str, int]:
        """The symbols' values at the last reshape, setup or run. Empty before the first."""
        return dict(self._current.layout.sizes) if self._current else {}

    @property
    def memory_plan(self) -> MemoryPlan:
        if self._current is None:
            raise ArgumentError(
                "the memory plan depends on the input sizes. Call run, setup or reshape first."
            )
        return self._current.layout.memory_plan

    def memory_for(self, sizes: Mapping[str, int]) -> MemoryPlan:
        """The plan at these values of the symbols, with nothing allocated or rebound."""
        inputs = self.executable.inputs.items()
        shapes = {name: tuple(resolve(size, sizes) for size in array.shape) for name, array in inputs}
        return plan_arena(self.executable, self.executable.measure(shapes, self.threads)[1])[0]

    def with_threads(self, threads: int | None) -> Runtime:
        """Another runtime on the same code and weights, with nothing bound."""
        return Runtime(self.executable, threads, self._shared)

    def reshape(self, shapes: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """Plan for these input shapes, and give the outputs' shapes. Inputs left out keep theirs."""
        with self.workspace.turn:
            self._current = self._at(tuple(self.input_shapes(shapes).values()))
            layout = self._current.layout
            if self.binding is not None and self.binding.layout.shapes != layout.shapes:
                self.binding = None
            return {name: layout.shapes[array] for name, array in self.executable.outputs.items()}

    def input_shapes(self, given: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """Every input's shape: the one given, or else its present one."""
        check_input_names(self.graph, given, complete=False)
        known = self._current.layout.shapes if self._current else {}
        inputs = self.executable.inputs.items()
        return {name: _shape(name, given.get(name, known.get(array, array.shape))) for name, array in inputs}

    def _at(self, shapes: Shapes) -> _Reshaped:
        if (reshaped := self._recent.pop(shapes, None)) is None:
            layout = LaunchPlan(
                self.executable, dict(zip(self.executable.inputs, shapes, strict=True)), self.threads
            )
            reshaped = _Reshaped(layout, self.workspace, self._recyclers)
            if len(self._recent) >= _RECENT_SHAPES:
                del self._recent[next(iter(self._recent))]
        self._recent[shapes] = reshaped
        return reshaped

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Data]:
        """Fresh outputs. What `setup` bound stays bound."""
        workspace = self.workspace
        with workspace.turn:
            if workspace.is_midway:
                workspace.refuse_reentry()
            arrays, shapes = [], []
            for name, dtype in self._input_types:
                array = feeds.get(name)
                if (
                    type(array) is not np.ndarray
                    or array.dtype is not dtype
                    or array.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED
                ):
                    break
                arrays.append(array)
                shapes.append(array.shape)
            if not len(arrays) == len(self._input_types) == len(feeds):
                arrays = list(as_inputs(self.graph, feeds).values())
                shapes = [array.shape for array in arrays]
            call = self._current
            if call is None or call.shapes != shapes:
                call = self._current = self._at(tuple(shapes))
            outputs = {}
            for name, make in call.outputs:
                outputs[name] = array = make()
                arrays.append(array)
            call.point_at(arrays)
            if outcome := call.start():
                call.finish(outcome, arrays)
            return outputs

    def setup(self, feeds: Mapping[str, Any], outputs: Mapping[str, Any] | None = None) -> dict[str, Data]:
        """Bind arrays for `invoke`, and give the outputs that it writes."""
        with self.workspace.turn:
            self._current, self.binding = self._bind(feeds, outputs or {})
            return dict(self.binding.outputs)

    def _bind(self, feeds: Mapping[str, Any], outputs: Mapping[str, Any]) -> tuple[_Reshaped, Binding]:
        inputs = as_inputs(self.graph, feeds)
        reshaped = self._at(tuple(array.shape for array in inputs.values()))
        return reshaped, Binding(reshaped.layout, self.workspace, feeds, inputs, outputs)

    def invoke(self) -> None:
        """Run in place on the arrays that `setup` bound."""
        workspace = self.workspace
        with workspace.turn:
            binding = self.binding
            if binding is None or workspace.is_midway:
                workspace.refuse_reentry()
                raise ArgumentError(
                    "invoke has no arrays to run on. Call setup first, and again after a reshape."
                )
            if outcome := binding.start():
                binding.finish(outcome, binding.arrays)

    def profile(self, feeds: Mapping[str, Any], runs: int | None = None) -> Profile:
        count = None if runs is None else whole_number("runs", runs, 1, MAX_RUNS)
        with self.workspace.turn:
            self._current, binding = self._bind(as_inputs(self.graph, feeds), {})
            return measure(binding, self.threads, count)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self.executable, self.threads, self._shared)


def _shape(name: str, given: Any) -> tuple[int, ...]:
    is_list = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    if not is_list or not all(isinstance(size, Integral) and 0 <= int(size) < 1 << 63 for size in given):
        raise ShapeError(
            f"input '{name}' needs a shape of whole numbers from 0 up, such as (1, 8), but has {given!r}."
        )
    return tuple(map(int, given))
