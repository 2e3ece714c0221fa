"""The size of a register tile, by a model of the arithmetic, the loads and the latency that bound it."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal, NamedTuple

from ynncore.ir.loops import MOST_CLAMPED_ROWS
from ynncore.target.costs import LATENCY, PIPES
from ynncore.target.cpu import Target

_MOST_ROWS = 14
_CACHE_WAYS = 8
"""More rows than this may evict one another, so only a tile one vector wide has them."""
_MOST_VECTORS = 8
_LOAD_SLACK = 1.2
"""Loads never quite keep their pipes full."""


class Loads(NamedTuple):
    """Load slots per tile, by what they repeat for: each result, each row, each column or nothing."""

    each: float = 0
    row: float = 0
    column: float = 0
    once: float = 0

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
        if self.certainty == "typical":
            left = (left + min((step - 1) / 2, self.size)) / 2
        whole = (self.size - left) / step
        if self.certainty == "exact":
            found = [(step, whole), (int(left), 1.0)]
        elif rounds_up:
            spare = -self.size % step
            found = [
                (
                    step,
                    (self.size + (spare if self.certainty == "usual" else (spare + (step - 1) / 2) / 2))
                    / step,
                )
            ]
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
    best, best_score = RegisterTile(0, 1, 1), float("inf")
    shares = work.inner_loads.row > 0 and work.inner_loads.column > 0
    most = (target.registers if shares else target.registers // 2) if work.steps > 1 else 4
    rounds_up = height.certainty != "exact" and work.window == 1
    tallest = MOST_CLAMPED_ROWS if rounds_up else _MOST_ROWS
    for vectors in range(1, min(width.size, _MOST_VECTORS) + 1):
        columns = width.pieces(vectors)
        for rows in range(1, min(height.size, tallest if vectors == 1 else _CACHE_WAYS) + 1):
            spare = vectors * work.window + 1 + work.temporaries if rows > 1 and work.steps > 1 else 0
            if rows * vectors * work.components + spare > most and rows * vectors > 1:
                break
            cycles = code = 0.0
            for tall, down in height.pieces(rows, rounds_up):
                for wide, across in columns:
                    cycles += down * across * _tile_cycles(work, tall, wide, target)
                    code += 15 + tall * wide * (work.window + 2 + work.outer_instructions)
            if (score := cycles * (1 + code * 1e-4)) < best_score:
                best, best_score = RegisterTile(cycles, rows, vectors), score
    return best


def _tile_cycles(work: TileWork, rows: int, vectors: int, target: Target) -> float:
    results = rows * vectors
    epilogue = max(work.outer_instructions * results, work.outer_loads.of_tile(rows, vectors)) / PIPES
    if work.steps <= 1:
        return epilogue + work.inner_instructions * results / PIPES + 0.5
    cells = min((rows - 1) * work.stride + work.window, rows * work.window) / work.window
    loads = (work.inner_loads.of_tile(rows, vectors) + work.windowed * cells * vectors) * _LOAD_SLACK / PIPES
    arithmetic = work.inner_instructions * results / PIPES
    # Short reductions overlap with those of the next tile.
    waiting = work.steps * LATENCY * min(1, 0.4 + work.steps / 48)
    panel = work.inner_loads.column * vectors * target.vector_bytes
    fetching = 0 if panel <= target.l1_bytes / 2 else panel / (28 if panel <= 0.6 * target.l2_bytes else 14)
    bounds = (arithmetic, loads, waiting, fetching)
    return max(bounds) + 0.06 * sum(bounds) + epilogue + 10
