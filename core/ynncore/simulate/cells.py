"""Memory that remembers who wrote and read each element, and reports what it should not have seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ynncore.ir.loops import Buffer
from ynncore.ir.types import INDEX, Data
from ynncore.simulate.hazards import Hazard, HazardLog, Index, Kind, MemoryAccess, Site, element_name
from ynncore.simulate.strands import Environment, Strand, Thread

Watcher: TypeAlias = Callable[["WatchedMemory", Environment, Site, Index, bool], None]


class Cell:
    """`element` is the place in the array that the value belongs to, which a ring's cell changes."""

    __slots__ = ("element", "readers", "site", "strand", "value")

    def __init__(self, value: Any, element: Index | None) -> None:
        self.value, self.element = value, element
        self.strand: Strand | None = None
        self.site: Site | None = None
        self.readers: dict[Thread, tuple[Strand, Site]] | None = None


class WatchedMemory:
    """One allocation. Only the elements that are touched take room.

    Accesses by `owner`, the strand that made it, cannot race. Nor can reads while `is_writable` is false.
    """

    def __init__(
        self,
        buffer: Buffer,
        shape: Index,
        findings: HazardLog,
        owner: Strand | None,
        initial: Data | None = None,
    ) -> None:
        self.buffer, self.shape, self.findings, self.owner, self.initial = (
            buffer,
            shape,
            findings,
            owner,
            initial,
        )
        self.cells: dict[Index, Cell] = {}
        self.zero = 0 if buffer.dtype is INDEX else buffer.dtype.numpy.type(0)
        self.is_writable, self.is_freed = True, False
        self.watcher: Watcher | None = None

    def read(self, scope: Environment, site: Site, index: Index, element: Index) -> Any:
        strand = scope[Thread].strand
        cell = self.cells.get(index) or self._touch(strand, site, index, False)
        if cell is None:
            return self.zero
        if cell.element != element:
            self._misread(cell, strand, site, index, element)
        if self.is_writable and strand is not self.owner:
            if cell.strand is not strand and cell.strand and cell.site and strand.races(cell.strand):
                self._race(index, cell.strand, cell.site, True, strand, site, False)
            if cell.readers is None:
                cell.readers = {strand.thread: (strand, site)}
            elif (kept := cell.readers.get(strand.thread)) is None or not (
                strand.forks and strand.races(kept[0])
            ):
                cell.readers[strand.thread] = strand, site
        if self.watcher:
            self.watcher(self, scope, site, index, False)
        return cell.value

    def write(self, scope: Environment, site: Site, index: Index, element: Index, value: Any) -> None:
        strand = scope[Thread].strand
        cell = self.cells.get(index) or self._touch(strand, site, index, True)
        if cell is None:
            return
        if strand is not self.owner:
            if cell.strand is not strand and cell.strand and cell.site and strand.races(cell.strand):
                self._race(index, cell.strand, cell.site, True, strand, site, True)
            for reader, place in cell.readers.values() if cell.readers else ():
                if reader is not strand and strand.races(reader):
                    self._race(index, reader, place, False, strand, site, True)
                    break
        cell.value, cell.element, cell.strand, cell.site, cell.readers = value, element, strand, site, None
        if self.watcher:
            self.watcher(self, scope, site, index, True)

    def free(self) -> None:
        self.cells.clear()
        self.is_freed = True

    def gather(self, shape: Index, is_complete: bool = True) -> Data:
        """The array of this shape that the cells hold, with zeros where they hold nothing."""
        data = np.zeros(shape, self.buffer.dtype.numpy) if self.initial is None else self.initial.copy()
        known = np.full(shape, self.initial is not None)
        for cell in self.cells.values():
            if cell.site is not None and cell.element is not None:
                data[cell.element], known[cell.element] = cell.value, True
        if is_complete and not known.all():
            first = element_name(self.buffer.name, tuple(map(int, np.unravel_index(known.argmin(), shape))))
            message = f"{np.count_nonzero(~known):,} elements get no value, starting with {first}."
            self.findings.add(self.buffer, lambda: Hazard("never written", message))
        return data

    def access(self, strand: Strand, site: Site, index: Index, is_write: bool) -> MemoryAccess:
        return MemoryAccess(str(strand), is_write, self.buffer.name, index, site, strand.step)

    def _touch(self, strand: Strand, site: Site, index: Index, is_write: bool) -> Cell | None:
        if self.is_freed:
            self._report("use after free", strand, site, index, is_write, "which has been freed.")
            return None
        for position, extent in zip(index, self.shape, strict=True):
            if not 0 <= position < extent:
                self._report(
                    "out of bounds", strand, site, index, is_write, f"but its shape is {self.shape}."
                )
                return None
        cell = Cell(self.zero, None) if self.initial is None else Cell(self.initial[index], index)
        self.cells[index] = cell
        return cell

    def _misread(self, cell: Cell, strand: Strand, site: Site, index: Index, element: Index) -> None:
        if cell.element is None:
            self._report("read before write", strand, site, index, False, "which nothing has written.")
        else:
            wanted, held = (element_name(self.buffer.name, each) for each in (element, cell.element))
            self._report(
                "stale", strand, site, index, False, f"a cell that holds {held} in place of {wanted}."
            )

    def _report(self, kind: Kind, strand: Strand, site: Site, index: Index, is_write: bool, why: str) -> None:
        self.findings.add(
            (kind, site.key, self.buffer),
            lambda: Hazard.of(kind, why, self.access(strand, site, index, is_write)),
        )

    def _race(
        self, index: Index, first: Strand, place: Site, wrote: bool, second: Strand, site: Site, writes: bool
    ) -> None:
        def describe() -> Hazard:
            accesses = self.access(first, place, index, wrote), self.access(second, site, index, writes)
            return Hazard.of("race", "and nothing makes one wait for the other.", *accesses)

        if not (place.is_extern or site.is_extern):
            self.findings.add(("race", frozenset((place.key, site.key)), self.buffer), describe)
