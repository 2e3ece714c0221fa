"""Where in a profiled run's block of words each step's timestamps go."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.counts import round_up
from ynncore.runtime.native import tables as t

_MOST_LOGGED_TILES = 128
_SHORTEST_LOGGED_TILE_NS = 2_000
"""Stamping a tile takes some tens of nanoseconds, which would distort shorter ones."""


@dataclass(frozen=True)
class Records:
    """From the word `first`: a record of `words` words for each thread, then a log of `logged` tiles."""

    first: int
    threads: int
    words: int
    logged: int

    @staticmethod
    def at(first: int, stages: int, threads: int, tiles: int, time_ns: float) -> Records:
        has_log = 1 < tiles <= min(_MOST_LOGGED_TILES, time_ns / _SHORTEST_LOGGED_TILE_NS)
        return Records(first, threads, round_up(t.STAGE_NS + stages, t.LINE), tiles if has_log else 0)

    @property
    def log(self) -> int:
        return self.first + self.threads * self.words

    @property
    def end(self) -> int:
        return self.log + round_up(self.logged * t.ENTRY_WORDS, t.LINE)
