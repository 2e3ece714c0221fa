"""A tensor's contents, as a NumPy array that knows how it is stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import ml_dtypes
import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data, DType
from ynnviz.debug.run.run import read_only
from ynnviz.debug.run.storage import Encoding, channel_axis


@dataclass(frozen=True)
class Shares:
    """Fractions of a tensor's elements.

    A saturated element is at an end of its type's range. An end that stands for zero does not count.
    """

    saturated: float
    zero: float
    subnormal: float
    nonfinite: float


def shares_of(data: Data, storage: Encoding) -> Shares:
    real = storage.real(data)
    saturated = subnormal = np.zeros((), bool)
    if storage.dtype.is_float:
        limits = ml_dtypes.finfo(storage.dtype.numpy)  # type: ignore[no-untyped-call]
        saturated, subnormal = np.abs(real) == float(limits.max), np.abs(real) < float(limits.smallest_normal)
    elif storage.dtype.is_integer:
        levels = data.astype(storage.dtype.arithmetic.numpy, copy=False)
        saturated = (levels == storage.dtype.limits[0]) | (levels == storage.dtype.limits[1])
    masks = (saturated & (real != 0), real == 0, subnormal & (real != 0), ~np.isfinite(real))
    return Shares(*(int(np.count_nonzero(mask)) / max(real.size, 1) for mask in masks))


class Snapshot(np.ndarray[Any, Any]):
    """A read-only array of the stored elements. Slices and results computed from it are plain arrays."""

    name = ""
    storage: Encoding | None = None
    channel_axis = 0
    changed_fusion = False

    @classmethod
    def of(cls, graph: Graph, value: Value, data: Data) -> Self:
        snapshot = read_only(data).view(cls)
        snapshot.name, snapshot.storage = graph.value_names[value], Encoding.of(graph, value)
        snapshot.channel_axis = channel_axis(graph, value)
        return snapshot

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    @property
    def encoding(self) -> Encoding:
        return self.storage or Encoding(DType.of(self.dtype))

    def dequantized(self) -> Data:
        """The real numbers that the elements stand for."""
        return self.encoding.real(np.asarray(self))

    @property
    def shares(self) -> Shares:
        return shares_of(np.asarray(self), self.encoding)
