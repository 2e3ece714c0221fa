"""The sizes past which a graph or a file is refused. They are set well above real use."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ynncore.errors import ArgumentError, Error, RunError, ShapeError
from ynncore.ir.expr import Dim

MAX_FILE_BYTES = 1 << 33
MAX_NESTING = 32
"""Of functions or subgraphs that call one another."""
MAX_RANK = 24
"""Room for the window and group axes that decomposing a rank-8 operator adds."""
MAX_ELEMENTS = 1 << 48
"""Of any tensor. No address space holds more, and index arithmetic stays far from overflow."""
MAX_COMPUTED_ELEMENTS = 1 << 36
"""Of a tensor in a graph that runs. Fusion can compute one that no memory would hold."""
MAX_SPARSE_ELEMENTS = 1 << 27
"""Of a sparse constant in a file, which is expanded at load."""
DEFAULT_MEMORY_GIB = 32
_MEMORY_VARIABLE = "YNNVIZ_MEMORY_LIMIT_GIB"


def memory_limit() -> float:
    """The most bytes that a run may take."""
    text = os.environ.get(_MEMORY_VARIABLE) or DEFAULT_MEMORY_GIB
    try:
        return min(float(text) * 2**30, sys.maxsize // 2)
    except ValueError:
        raise ArgumentError(f"{_MEMORY_VARIABLE} is {text!r}, but must be a number, such as 64.") from None


def check_memory(size: int, purpose: str) -> None:
    if size > (limit := memory_limit()):
        raise RunError(
            f"{purpose} would take {size:,} bytes, and the limit is {limit / 2**30:g} GiB. "
            f"Use smaller sizes, or raise {_MEMORY_VARIABLE}."
        )


MAX_BIN_SAMPLES = 4096
"""Along one side of one bin of a region of interest. Their number may come from the data."""
MAX_DETERMINANT_ROWS = 1024
"""Each row is two more stages."""


def check_shape(subject: str, shape: Sequence[Dim]) -> None:
    if len(shape) > MAX_RANK:
        raise ShapeError(f"{subject} has {len(shape)} axes, and the limit is {MAX_RANK}.")
    if math.prod(extent for extent in shape if isinstance(extent, int) and extent) > MAX_ELEMENTS:
        raise ShapeError(f"{subject} has the shape {list(shape)}, and the limit is {MAX_ELEMENTS} elements.")


@contextmanager
def within_memory(subject: str, failure: type[Error] = RunError) -> Iterator[None]:
    """Reports an allocation that the system refuses as an error of ours."""
    try:
        yield
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise failure(
            f"{subject} needs more memory than there is{detail}. Free some, or use smaller sizes."
        ) from None
