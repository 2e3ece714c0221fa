"""Calls from a loop program to Python functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from reprlib import repr as brief
from typing import Any

import numpy as np

from ynncore.errors import RunError
from ynncore.ir.device import ExternCall, Pointer
from ynncore.ir.expr import Expr
from ynncore.simulate.cells import WatchedMemory
from ynncore.simulate.hazards import Index, Site
from ynncore.simulate.strands import Environment, Thread
from ynncore.simulate.translate import as_scalar


def operands_of(call: ExternCall) -> list[Expr]:
    """The expressions whose values `perform` takes."""
    parts = (
        (a.offset, a.extent) if isinstance(a, Pointer) else (a,)
        for a in call.arguments
        if not isinstance(a, str)
    )
    return [expr for part in parts for expr in part]


def perform(
    call: ExternCall, function: Callable[..., Any], operands: Sequence[Any], scope: Environment, site: Site
) -> Any:
    """A pointer arrives as a flat array. It counts as read before the call, or written after it, or both."""
    where, values = f"{scope[Thread].name} calls '{call.name}' at {site}", iter(operands)
    arguments, outgoing = [], []
    for argument in call.arguments:
        if not isinstance(argument, Pointer):
            arguments.append(argument if isinstance(argument, str) else next(values))
            continue
        cells = scope[argument.buffer]
        indices = _indices(cells, next(values), next(values), where)
        data = np.zeros(len(indices), argument.buffer.dtype.numpy)
        if "r" in argument.mode:
            data[:] = [cells.read(scope, site, index, index) for index in indices]
        data.flags.writeable = "w" in argument.mode
        arguments.append(data)
        outgoing += [(cells, indices, data)] * data.flags.writeable
    try:
        result = function(*arguments)
    except Exception as error:
        raise RunError(f"{where}, which raised {type(error).__name__}: {error}") from error
    for cells, indices, data in outgoing:
        for index, value in zip(indices, data, strict=True):
            cells.write(scope, site, index, index, value)
    if call.result is None:
        return None
    dtype = call.result.dtype
    is_number = isinstance(result, int | float | np.number | np.bool_)
    if not is_number or not (
        dtype.is_float or (dtype.limits[0] <= result <= dtype.limits[1] and result % 1 == 0)
    ):
        raise RunError(f"{where}, which returned {brief(result)} where one {dtype} is expected.")
    return as_scalar(result, dtype)


def _indices(cells: WatchedMemory, offset: int, extent: int, where: str) -> list[Index]:
    size = int(np.prod(cells.shape))
    if not 0 <= offset <= offset + extent <= size:
        raise RunError(
            f"{where} with elements {offset} to {offset + extent} of '{cells.buffer.name}', which has {size}."
        )
    return [
        tuple(map(int, np.unravel_index(position, cells.shape)))
        for position in range(offset, offset + extent)
    ]
