"""A real run, one kernel at a time, with a copy of each result before a later kernel can overwrite it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ynncore.graph.feeds import as_inputs, input_sizes
from ynncore.ir.stage import Array
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.lower.group import storage_order, stored_shape
from ynncore.runtime.call import Invocation
from ynncore.runtime.executable import Executable
from ynncore.runtime.memory.allocation import typed
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.runner import Runner
from ynncore.runtime.runtime import Runtime
from ynncore.runtime.trace import RunTrace


def stored_results(runtime: Runtime, feeds: Mapping[str, Any]) -> tuple[dict[str, Data], dict[str, int]]:
    """What each kernel stores, by its stage's name and in that stage's axes, and the symbols' values.

    The code, the weights and the memory plan are the runtime's own, and what it has bound stays bound.
    """
    if not runtime.is_compiled:  # Its first run chooses the sizes to plan for.
        runtime.run(feeds)
    executable, inputs = runtime.executable, as_inputs(runtime.graph, feeds)
    sizes = input_sizes(runtime.graph, {name: data.shape for name, data in inputs.items()})
    watcher = _Watcher(executable, sizes)
    runner = Runner(executable, runtime.threads, Workspace())
    with runner.workspace.turn:
        outputs = runner.run(list(inputs.values()), sizes, None, watcher)
    watcher.results.update(zip((array.name for array in executable.outputs.values()), outputs, strict=True))
    return watcher.results, sizes


class _Watcher(RunTrace):
    def __init__(self, executable: Executable, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self._executable, self._sizes = executable, sizes
        self._stored = {stage.array: stage for stage in executable.schedule.stages.values()}
        self.results: dict[str, Data] = {}

    def record(self, call: Invocation, arrays: Sequence[Data]) -> None:
        is_body = call.executable is not self._executable
        for step in call.step_by_step(arrays):
            # Among its operands are the results of the steps that Python runs between segments.
            for array in () if is_body else (*(stage.array for stage in step.results), *step.sizes):
                if array in self._stored and array.name not in self.results:
                    self.results[array.name] = self._copy(array, *call.place_of(array, arrays))

    def _copy(self, array: Array, memory: Data, offset: int) -> Data:
        stage, plan = self._stored[array], self._executable.schedule.plans[array.name]
        shape = [resolve(size, self._sizes) for size in array.shape]
        if not math.prod(shape):
            return np.empty(shape, array.dtype.numpy)
        if array in self._executable.exposed or len(plan.order) != array.rank:
            return typed(memory, shape, array.dtype.numpy, offset).copy()
        order = storage_order(stage, plan)
        padded = [resolve(size, {}) for size in stored_shape(shape, order, plan.alignment)]
        in_own_axes = typed(memory, padded, array.dtype.numpy, offset).transpose(np.argsort(order))
        return np.array(in_own_axes[tuple(map(slice, shape))], order="C")
