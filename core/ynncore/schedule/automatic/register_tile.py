"""The size of a register tile, by a model of the arithmetic, the loads and the latency that bound it."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal, NamedTuple

from ynncore.ir.loops import MOST_CLAMPED_ROWS
from ynncore.target.costs import CostModel
from ynncore.target.cpu import Target

_MOST_ROWS = 14
_MOST_VECTORS = 8
_MOST_ELEMENTWISE_RESULTS = 4


class Loads(NamedTuple):
    """Load slots per tile, by what they repeat for: each result, each row, each column or nothing."""

    each: float = 0
    row: float = 0
    column: float = 0
    once: float = 0

    def adding(self, slots: float, by_row: bool, by_column: bool) -> Loads:
        if by_row and by_column:
            return self._replace(each=self.each + slots)
        if by_row:
            return self._replace(row=self.row + slots)
        if by_column:
            return self._replace(column=self.column + slots)
        return self._replace(once=self.once + slots)

    def of_tile(self, rows: int, vectors: int) -> float:
        return (self.each * rows + self.column) * vectors + self.row * rows + self.once


class TileWork(NamedTuple):
    """One vector of results: `steps` dependent steps of a reduction, then an epilogue.

    Neighbouring rows share the `windowed` loads: a window has `window` cells and moves by `stride`.
    A step needs `temporaries` more registers than a multiply-add does.
    """

    steps: float
    inner_instructions: float
    inner_loads: Loads
    outer_instructions: float
    outer_loads: Loads
    components: int
    windowed: float
    window: int
    stride: int
    temporaries: int


class Extent(NamedTuple):
    """A number of rows or vectors: an "exact" one, the "usual" one, or only a "typical" one."""

    size: int
    certainty: Literal["exact", "usual", "typical"] = "exact"

    def pieces(self, step: int, rounds_up: bool = False) -> list[tuple[int, float]]:
        """(size, how many) for whole tiles and the tail, which if unknown goes unit by unit or in full."""
        left: float = self.size % step
        spare: float = -self.size % step
        if self.certainty == "typical":  # halfway between this size's tail and the average one
            left = (left + min((step - 1) / 2, self.size)) / 2
            spare = (spare + (step - 1) / 2) / 2
        whole = (self.size - left) / step
        if self.certainty == "exact":
            found = [(step, whole), (int(left), 1.0)]
        elif rounds_up:
            found = [(step, (self.size + spare) / step)]
        else:
            found = [(step, whole), (1, left)]
        return [(size, count) for size, count in found if size and count]


class RegisterTile(NamedTuple):
    cycles: float
    rows: int
    vectors: int


@lru_cache(maxsize=4096)
def best_tile(work: TileWork, height: Extent, width: Extent, target: Target) -> RegisterTile:
    """The tile that covers `height` rows by `width` vectors soonest, with less code breaking near-ties."""
    costs = target.costs
    best, best_score = RegisterTile(0, 1, 1), float("inf")
    rounds_up = height.certainty != "exact" and work.window == 1
    tallest = MOST_CLAMPED_ROWS if rounds_up else _MOST_ROWS
    for vectors in range(1, min(width.size, _MOST_VECTORS) + 1):
        columns = width.pieces(vectors)
        most_rows = tallest if vectors == 1 else costs.cache_ways
        for rows in range(1, min(height.size, most_rows) + 1):
            if not _fits_registers(work, rows, vectors, target):
                break
            cycles = code = 0.0
            for tall, down in height.pieces(rows, rounds_up):
                for wide, across in columns:
                    cycles += down * across * _tile_cycles(work, tall, wide, target)
                    per_result = work.window + 2 + work.outer_instructions  # the 2 are to clear and to store
                    code += costs.tile_code_instructions + tall * wide * per_result
            if (score := cycles * (1 + code * costs.code_size_share)) < best_score:
                best, best_score = RegisterTile(cycles, rows, vectors), score
    return best


def _fits_registers(work: TileWork, rows: int, vectors: int, target: Target) -> bool:
    """Only a tile whose rows and columns both share loads gains from filling all the registers."""
    if rows * vectors == 1:
        return True
    accumulators = rows * vectors * work.components
    if work.steps <= 1:
        return accumulators <= _MOST_ELEMENTWISE_RESULTS
    shares_loads = work.inner_loads.row > 0 and work.inner_loads.column > 0
    operands = vectors * work.window + 1 + work.temporaries if rows > 1 else 0
    return accumulators + operands <= (target.registers if shares_loads else target.registers // 2)


def _tile_cycles(work: TileWork, rows: int, vectors: int, target: Target) -> float:
    """The slowest of the four things that a reduction waits for, a little of the others, and the epilogue."""
    costs, results = target.costs, rows * vectors
    epilogue = max(work.outer_instructions * results, work.outer_loads.of_tile(rows, vectors)) / costs.pipes
    arithmetic = work.inner_instructions * results / costs.pipes
    if work.steps <= 1:
        return epilogue + arithmetic + costs.empty_tile_cycles
    waits = (
        arithmetic,
        _load_cycles(work, rows, vectors, costs),
        _latency_cycles(work, costs),
        _fetch_cycles(work.inner_loads.column * vectors * target.vector_bytes, target),
    )
    return max(waits) + costs.unhidden_share * sum(waits) + epilogue + costs.tile_start_cycles


def _load_cycles(work: TileWork, rows: int, vectors: int, costs: CostModel) -> float:
    """Rows whose windows overlap load the shared cells once."""
    windows = min((rows - 1) * work.stride + work.window, rows * work.window) / work.window
    slots = work.inner_loads.of_tile(rows, vectors) + work.windowed * windows * vectors
    return slots * costs.load_slack_factor / costs.pipes


def _latency_cycles(work: TileWork, costs: CostModel) -> float:
    exposed = min(1, costs.least_exposed_latency_share + work.steps / costs.overlapped_steps)
    return work.steps * costs.latency_cycles * exposed


def _fetch_cycles(panel_bytes: float, target: Target) -> float:
    """Bringing the operand that all rows share from wherever it fits."""
    costs = target.costs
    if panel_bytes <= costs.panel_l1_share * target.l1_bytes:
        return 0
    if panel_bytes <= costs.l2_usable_share * target.l2_bytes:
        return panel_bytes / costs.l2_bytes_per_cycle
    return panel_bytes / costs.l3_bytes_per_cycle
