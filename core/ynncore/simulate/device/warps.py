"""What a warp's threads touch in one instruction: bank conflicts, and accesses that do not coalesce."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from functools import partial

from ynncore.ir.device import WARP_SIZE, DeviceBuffer, flat_position
from ynncore.simulate.cells import WatchedMemory
from ynncore.simulate.device.teams import Team
from ynncore.simulate.hazards import Hazard, Index, Site
from ynncore.simulate.strands import Environment, Thread

BANKS, WORD_BYTES, SECTOR_BYTES = 32, 4, 32


class Instructions:
    """Threads of a warp share an instruction when they make the same access in the same iteration."""

    def __init__(self) -> None:
        self._teams: dict[Team, dict[tuple[WatchedMemory, Site, bool, Hashable], dict[Index, Thread]]] = {}

    def open(self, team: Team) -> None:
        self._teams[team] = {}

    def note(
        self, cells: WatchedMemory, scope: Environment, site: Site, index: Index, is_write: bool
    ) -> None:
        thread = scope[Thread]
        if (groups := self._teams.get(thread.team)) is not None:
            key = cells, site, is_write, (thread.position // WARP_SIZE, *map(scope.get, site.counters))
            groups.setdefault(key, {}).setdefault(index, thread)

    def close(self, team: Team | None = None) -> None:
        """Judge one team's instructions, or those of every team that is left."""
        for each in list(self._teams) if team is None else [team]:
            for (cells, site, is_write, _), touched in self._teams.pop(each).items():
                if len(touched) > 1:
                    _judge(cells, site, is_write, touched)


def _judge(cells: WatchedMemory, site: Site, is_write: bool, touched: dict[Index, Thread]) -> None:
    buffer = cells.buffer
    assert isinstance(buffer, DeviceBuffer)
    size = buffer.dtype.bytes
    addresses = {flat_position(buffer, cells.shape, index) * size: index for index in touched}
    if buffer.memory == "shared":
        words = {
            (a + part) // WORD_BYTES: i for a, i in addresses.items() for part in range(0, size, WORD_BYTES)
        }
        bank, turns = Counter(word % BANKS for word in words).most_common(1)[0]
        if turns > -(-len(words) // BANKS):
            pair = [words[word] for word in sorted(words) if word % BANKS == bank][:2]
            why = (
                f"both in bank {bank}, which serves their warp in {turns} turns. Pad the rows or the stride."
            )
            cells.findings.add(
                ("bank", site.key, buffer), partial(_hazard, cells, site, is_write, touched, pair, why)
            )
        return
    sectors = {address // SECTOR_BYTES: index for address, index in reversed(addresses.items())}
    least = -(-len(addresses) * size // SECTOR_BYTES)
    if len(sectors) > least + max(least // 2, 1):
        why = (
            f"so their warp moves {len(sectors)} sectors of {SECTOR_BYTES} bytes where {least} would do. "
            "Give neighbouring threads neighbouring elements."
        )
        pair = [sectors[sector] for sector in sorted(sectors)[:2]]
        cells.findings.add(
            ("sector", site.key, buffer), partial(_hazard, cells, site, is_write, touched, pair, why)
        )


def _hazard(
    cells: WatchedMemory,
    site: Site,
    is_write: bool,
    touched: dict[Index, Thread],
    pair: list[Index],
    why: str,
) -> Hazard:
    accesses = (cells.access(touched[index].strand, site, index, is_write) for index in pair)
    is_shared = isinstance(cells.buffer, DeviceBuffer) and cells.buffer.memory == "shared"
    return Hazard.of("bank conflict" if is_shared else "uncoalesced", why, *accesses)
