"""What a segment's tables have in common at all sizes, as arrays.

Kernels share most of their size formulas. So planning for new sizes evaluates each distinct formula once and
lets NumPy spread the values over the steps, with no Python work for each step.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from ynncore.ir.expr import Dim
from ynncore.ir.stage import Array
from ynncore.ir.types import Data
from ynncore.runtime.memory.arena import ArenaPlanner
from ynncore.runtime.native import tables as t
from ynncore.runtime.segments import Segment


class Column:
    """A size for each of many things."""

    def __init__(self, sizes: Iterable[Dim]) -> None:
        listed = list(sizes)
        self._distinct = list(dict.fromkeys(listed))
        positions = {size: position for position, size in enumerate(self._distinct)}
        self._positions = _integers(positions[size] for size in listed)

    @cached_property
    def places(self) -> dict[Dim, Data]:
        """Which of the things have each size."""
        return {size: np.flatnonzero(self._positions == place) for place, size in enumerate(self._distinct)}

    def at(self, values: Mapping[Dim, int]) -> Data:
        """The numbers, wrapped to 64 bits. Only products over an empty array's other axes get that large."""
        distinct = [(values[size] + (1 << 63)) % (1 << 64) - (1 << 63) for size in self._distinct]
        numbers: Data = np.array(distinct, np.int64)[self._positions]
        return numbers

    def floats_at(self, values: Mapping[Dim, int]) -> Data:
        numbers: Data = np.array([values[size] for size in self._distinct], np.float64)[self._positions]
        return numbers


def _integers(numbers: Iterable[int]) -> Data:
    return np.fromiter(numbers, np.int64)


class PlanTemplate:
    """`ns_per_work` scales each step's `work` to an estimate of its time."""

    def __init__(
        self,
        segment: Segment,
        functions: Sequence[int],
        weights: Mapping[Array, int],
        ns_per_work: Sequence[float],
        views: Mapping[str, Sequence[str]],
    ) -> None:
        self.segment, steps = segment, segment.steps
        self.planner = ArenaPlanner(segment, views)
        self.blocks = {array: number for number, array in enumerate(self.planner.sizes)}
        self.block_bytes = Column(self.planner.sizes.values())
        self.tiles = Column(step.tiles for step in steps)
        self.scratch_bytes = Column(step.scratch_bytes for step in steps)
        self.work, self.ns_per_work = Column(step.work for step in steps), np.array(ns_per_work)
        self.rows = np.zeros((len(steps), t.STEP_WORDS), np.int64)
        """The driver's row for each step. `ARGUMENTS` counts bytes from the start of `arguments`."""
        self.rows[:, t.FUNCTION] = functions
        self.rows[:, t.CAN_FAIL] = [bool(step.messages) for step in steps]
        self._list_arguments(weights)

    @cached_property
    def shaping(self) -> frozenset[Dim]:
        """The formulas that a plan is built round. A change in any other only changes kernels' arguments."""
        made = self.segment.made
        extents = (size for array in made for size in array.shape)
        fixed = (*self.tiles.places, *self.scratch_bytes.places, *self.segment.conditions)
        return frozenset((*fixed, *made.values(), *extents))

    @cached_property
    def argument_places(self) -> dict[Dim, Data]:
        return {size: self.parameter_places[places] for size, places in self.parameters.places.items()}

    def _list_arguments(self, weights: Mapping[Array, int]) -> None:
        """Each step takes its arrays' addresses, and then its parameters. A patch fills in an address."""
        words: list[int] = []
        parameters: dict[int, Dim] = {}
        patches: list[tuple[int, Array, Dim]] = []
        results, copies = [], []
        for number, step in enumerate(self.segment.steps):
            self.rows[number, t.ARGUMENTS] = len(words) * t.WORD
            own = {}
            for array, size in step.sizes.items():
                if array not in weights:
                    own[array] = len(patches)
                    patches.append((len(words), array, size))
                words.append(weights.get(array, 0))
            results.append(own[step.stages[0].array])
            if step.copied is not None and step.copied in own:
                copies.append((number, own[step.copied]))
            for parameter in step.parameters:
                parameters[len(words)] = parameter
                words.append(0)
        self.arguments = _integers(words)
        self.parameter_places, self.parameters = _integers(parameters), Column(parameters.values())
        self.patch_places = _integers(place * t.WORD for place, _, _ in patches)
        self.patch_slots = _integers(self.segment.slots.get(array, t.IN_WORKSPACE) for _, array, _ in patches)
        self.patch_blocks = _integers(self.blocks.get(array, len(self.blocks)) for _, array, _ in patches)
        """One past the last block, for an array that is not in the arena."""
        self.patch_bytes = Column(size for _, _, size in patches)
        self.result_patches = _integers(results)
        self.copying_steps = _integers(number for number, _ in copies)
        self.copied_patches = _integers(patch for _, patch in copies)
