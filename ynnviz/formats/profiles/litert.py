"""What LiteRT's `benchmark_model --enable_op_profiling=true` prints, as a table or as CSV.

Each row of "Run Order" ends with: avg ms, %, cdf%, mem KB, times called, name. A built-in operator's name
is "[its output tensors]:index", and that of an operator inside a delegate is "Delegate/its kind:index".
A spreadsheet may have saved the CSV again, with other delimiters, quotes and forms of numbers.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ynncore.errors import FormatError
from ynncore.runtime.profiling.times import Spread
from ynnviz.formats.profiles.recording import ForeignKernel, Recording

_HEADING = "Operator-wise Profiling Info for Regular Benchmark Runs"
_NUMBER = r"\d{1,15}(?:\.\d+)?(?:[eE][-+]?\d\d?)?"
_FIGURE = re.compile(rf"-?(?:{_NUMBER}|nan) ?%?")
_FIGURES = 5
_COLUMNS = "avg ms, %, cdf%, mem KB, times called and name"
_QUARTILE = 0.6745
"""Standard deviations from the mean to a quartile, if times are normally distributed."""


def read_litert(text: str) -> Recording:
    report = text.rpartition(_HEADING)[2] if _HEADING in text else ""
    tables = (_first_table(read(report.partition("\n")[2])) for read in _READERS)
    kernels, fault = max(tables, key=lambda table: (len(table[0]), sum(bool(k.tensors) for k in table[0])))
    if not kernels and report:
        raise FormatError(f"it has no rows under '{_HEADING}' with {_COLUMNS}.")
    if not kernels:
        raise FormatError(
            "it is neither an ONNX Runtime profile nor, in UTF-8, the output of benchmark_model with "
            f"--enable_op_profiling=true, which lists the operators under '{_HEADING}'."
        )
    if fault:
        raise FormatError(f"the row {fault!r} lacks one of {_COLUMNS}.")
    repeated = _delegates_with_rows(kernels)
    kernels = [kernel for kernel in kernels if kernel.kind not in repeated or _is_delegated(kernel)]
    summary = report.partition("Timings (microseconds):")[2].partition("\n")[0]
    figures = {name: float(number) for name, number in re.findall(rf"\b(count|avg|std)=({_NUMBER})", summary)}
    mean = figures["avg"] * 1e3 if "avg" in figures else sum(kernel.time.median_ns for kernel in kernels)
    margin = min(_QUARTILE * figures.get("std", 0) * 1e3, mean)
    total = Spread(mean, mean - margin, mean + margin)
    return Recording("LiteRT", "mean", int(figures.get("count", 1)), total, tuple(kernels))


def _rows(delimiter: str, text: str) -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
    except csv.Error:
        return []  # It has another form.


def _in_one_column(text: str) -> list[list[str]]:
    """A spreadsheet that expects semicolons reads a row whole, or splits it only within a name."""
    return [";".join(cells).rstrip(";").split(",") for cells in _rows(";", text)]


def _log_rows(text: str) -> list[list[str]]:
    return list(map(_log_cells, text.splitlines()))


def _log_cells(line: str) -> list[str]:
    """Words, of which those after the last figures are one name. A paste may have lost the log's tabs."""
    figures = re.search(rf"%\s+-?{_NUMBER}\s+\d+\s+(?=\S)", line)
    return line.split() if figures is None else [*line[: figures.end()].split(), line[figures.end() :]]


_READERS: Sequence[Callable[[str], list[list[str]]]] = (
    *(partial(_rows, delimiter) for delimiter in ",;\t"),
    _in_one_column,
    _log_rows,
)


def _first_table(rows: Sequence[Sequence[str]]) -> tuple[list[ForeignKernel], str]:
    """The rows of "Run Order", up to the next title or heading, and the first of them that is damaged."""
    kernels: dict[str, ForeignKernel] = {}
    headings: list[str] = []
    damaged = ""
    for row in rows:
        row = [cell.replace("\xa0", " ").strip() for cell in row]
        cells = [cell for cell in row if cell]
        if (kernel := _by_headings(headings, row) or _by_places(cells)) is not None:
            kernels.setdefault(kernel.name, kernel)
        elif sum(map(_is_figure, cells)) >= _FIGURES - 2:
            damaged = damaged or ", ".join(cells)[:120]
        elif cells and kernels:
            break
        elif cells:
            headings = [re.sub("[^a-z]", "", cell.lower()) for cell in row]
    return list(kernels.values()), damaged


def _is_figure(cell: str) -> bool:
    return _FIGURE.fullmatch(_with_decimal_point(cell)) is not None


def _with_decimal_point(cell: str) -> str:
    """Where both marks appear, the earlier one parts thousands."""
    if "," in cell and "." in cell:
        cell = cell.replace("," if cell.index(",") < cell.index(".") else ".", "")
    return cell.replace(",", ".")


def _by_headings(headings: Sequence[str], row: Sequence[str]) -> ForeignKernel | None:
    """A kind with commas in it shifts the columns, and then a figure lies where the name should."""
    cells = dict(zip(headings, row, strict=False))
    kind, mean, calls, name = (cells.get(key, "") for key in ("nodetype", "avgms", "timescalled", "name"))
    is_whole = _is_figure(mean) and _is_figure(calls) and name and not _is_figure(name)
    return _kernel(kind, mean, calls, name) if is_whole else None


def _by_places(cells: Sequence[str]) -> ForeignKernel | None:
    """The figures follow the kind, which may have been split. One or two come before avg ms."""
    start = next((place for place, cell in enumerate(cells) if _is_figure(cell)), len(cells))
    stop = next((place for place in range(start, len(cells)) if not _is_figure(cells[place])), None)
    if stop is None or stop - start <= _FIGURES:
        return None
    return _kernel(" ".join(cells[:start]), cells[stop - _FIGURES], cells[stop - 1], cells[stop])


def _kernel(kind: str, mean_cell: str, calls_cell: str, name: str) -> ForeignKernel | None:
    mean, calls = (float(_with_decimal_point(cell).rstrip("% ")) for cell in (mean_cell, calls_cell))
    if not (mean >= 0 and calls.is_integer()):
        return None
    ns = mean * 1e6 * max(calls, 1)
    kernel = ForeignKernel(name.replace("\t", ","), kind, Spread(ns, ns, ns))  # CSV swaps , for tab.
    if outputs := re.fullmatch(r"\[(.*)\](?::\d+)?", kernel.name):
        names = (outputs[1], *outputs[1].split(", "))
        # Flex runs only TensorFlow's own operators, so their neighbours are not its work.
        return replace(kernel, tensors=names, may_be_fused="Delegate" in kind and "Flex" not in kind)
    return kernel


def _is_delegated(kernel: ForeignKernel) -> bool:
    return kernel.name.startswith("Delegate/")


def _delegates_with_rows(kernels: Sequence[ForeignKernel]) -> set[str]:
    """The delegate whose own rows repeat the time of the rows inside it. Others, such as Flex, have none."""
    inside = sum(kernel.time.median_ns for kernel in kernels if _is_delegated(kernel))
    if not any(map(_is_delegated, kernels)):
        return set()
    totals: dict[str, float] = {}
    for kernel in kernels:
        if kernel.may_be_fused:
            totals[kernel.kind] = totals.get(kernel.kind, 0) + kernel.time.median_ns
    xnnpack = {kind for kind in totals if "xnnpack" in kind.lower()}
    return xnnpack or {kind for kind, total in totals.items() if abs(total - inside) <= total / 4}
