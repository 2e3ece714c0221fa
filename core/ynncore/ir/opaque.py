"""Stages that a Python function fills, all elements at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ynncore.arrays import to_numpy
from ynncore.errors import RunError
from ynncore.ir import build
from ynncore.ir.expr import Dim, Read, Symbol
from ynncore.ir.stage import Array, Stage
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data, DType


@dataclass(frozen=True, eq=False, repr=False)
class PythonCall:
    """One call of `function`, on the contents of `arguments`, which gives the contents of `results`.

    A call that `binds` symbols has a function that also returns their values, as a last result.
    """

    name: str
    function: Callable[..., Any]
    arguments: tuple[Array, ...]
    types: tuple[tuple[DType, tuple[Dim, ...]], ...]
    binds: tuple[Symbol, ...] = ()
    results: tuple[Opaque, ...] = field(init=False)

    def __post_init__(self) -> None:
        results = []
        for position, (dtype, shape) in enumerate(self.types):
            axes = tuple(build.axis(f"i{place}", extent) for place, extent in enumerate(shape))
            body = Read(Array(f"{self.name}()", dtype, shape), axes)
            results.append(Opaque(self.name, dtype, shape, axes, body, self, position))
        vars(self)["results"] = tuple(results)

    @property
    def needs(self) -> frozenset[Symbol]:
        """The symbols that it reads, apart from those in shapes."""
        return frozenset()

    @property
    def is_foldable(self) -> bool:
        return not self.binds

    def run(self, arguments: Sequence[Data], sizes: MutableMapping[str, int]) -> list[Data]:
        """The results, checked against their types. The function gets copies, which it may change or keep.

        Whatever the function raises becomes the `__cause__` of a `RunError`. The sizes that it binds
        are added to `sizes`.
        """
        try:
            returned = self.function(*(np.array(argument, order="C") for argument in arguments))
        except Exception as error:
            raise RunError(f"its function raised {type(error).__name__}: {error}") from error
        if self.binds:
            *results, values = returned
            sizes.update(zip((symbol.name for symbol in self.binds), map(int, values), strict=True))
            returned = tuple(results)
        several = isinstance(returned, tuple) or (isinstance(returned, list) and len(self.results) > 1)
        items = list(returned) if several else [returned]
        if len(items) != len(self.results):
            raise RunError(
                f"its function returned {len(items)} result(s), but its shape rule gives {len(self.results)}."
            )
        return [_checked(item, result, sizes) for item, result in zip(items, self.results, strict=True)]


def _checked(item: object, result: Opaque, sizes: Mapping[str, int]) -> Data:
    try:
        data = to_numpy(item)
        found = DType.of(data.dtype)
    except (TypeError, ValueError):
        raise RunError(f"its function must return arrays of numbers, not {type(item).__name__}.") from None
    shape = tuple(resolve(extent, sizes) for extent in result.shape)
    if data.shape != shape:
        raise RunError(f"its function returned shape {data.shape}, but its shape rule gives {shape}.")
    with np.errstate(all="ignore"):
        converted = data.astype(result.dtype.numpy, order="C")
    if found is not result.dtype and not result.dtype.is_float and not np.array_equal(converted, data):
        raise RunError(
            f"its function returned {data.dtype} values that {result.dtype.numpy} cannot hold. "
            "Register it with another dtype."
        )
    return converted


@dataclass(frozen=True, eq=False, repr=False)
class Opaque(Stage):
    """Result `position` of `call`. Its body only stands in: it cannot be inlined, lowered or exported."""

    call: PythonCall
    position: int

    def __post_init__(self) -> None:
        vars(self)["sources"] = tuple(dict.fromkeys(self.call.arguments))

    def __repr__(self) -> str:
        return f"{self.name} = {self.call.name}({', '.join(array.name for array in self.call.arguments)})"
