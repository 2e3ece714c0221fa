"""Checks on an operand's type and shape. `role` names it in the error, such as "the indices"."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.errors import DTypeError
from ynncore.graph.checks import require
from ynncore.ir.expr import Dim
from ynncore.ir.types import DType
from ynncore.ops.common.axes import same_size, show_shape


def require_floats(dtype: DType, role: str) -> None:
    if not dtype.is_float:
        raise DTypeError(f"{role} must hold floats, not {dtype}. Convert it first.")


def require_integers(dtype: DType, role: str) -> None:
    if not dtype.is_integer:
        raise DTypeError(f"{role} must be integers, not {dtype}. Convert them first.")


def require_shape(shape: Sequence[Dim], wanted: Sequence[Dim], role: str) -> list[Dim]:
    """Insist that two shapes are one. The result has each size as a number where either has it so."""
    message = f"{role} {show_shape(shape)} must have the shape {show_shape(wanted)}."
    require(len(shape) == len(wanted), message)
    return [same_size(pair, message) for pair in zip(shape, wanted, strict=True)]
