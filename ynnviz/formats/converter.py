"""What the converters of every format can ask about a node's arguments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np

from ynncore.errors import UnsupportedError
from ynncore.graph.node import Value
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.ops.dynamic.reading import FARTHEST
from ynncore.ops.dynamic.sizes import DataSizes
from ynnviz.formats.folding import Folder, as_size

MOST_COMPUTED_SIZES = 256

Key = TypeVar("Key", str, int)


class Arguments(ABC, Generic[Key]):
    """An argument goes by a name or a position. It is a constant, or follows from shapes, or from data."""

    def __init__(self, folder: Folder, data_sizes: DataSizes) -> None:
        self._folder, self.data_sizes, self.input_shapes = folder, data_sizes, folder.input_shapes

    @abstractmethod
    def argument(self, key: Key) -> Value | tuple[Any, ...]:
        """The operand, or else the numbers that the node itself holds for it."""

    def contents(self, value: Value) -> Data | None:
        """An operand's numbers, if they are known before the run."""
        if 0 in value.shape and all(isinstance(size, int) for size in value.shape):
            return np.empty([resolve(size, {}) for size in value.shape], value.dtype.numpy)
        return self._folder.contents(value)

    def scalar(self, value: Value) -> Any:
        """An operand's only number, if it is known before the run."""
        data = self.contents(value) if set(value.shape) <= {1} else None
        return None if data is None else data.astype(value.dtype.arithmetic.numpy).item()

    def is_constant(self, key: Key) -> bool:
        given = self.argument(key)
        return isinstance(given, tuple) or self.contents(given) is not None

    def is_size(self, key: Key) -> bool:
        """Whether the argument follows from constants and the inputs' shapes."""
        given = self.argument(key)
        return isinstance(given, tuple) or self.is_constant(key) or self._folder.elements(given) is not None

    def array(self, key: Key) -> Data:
        """An argument that must be constant, in the type that it is computed in."""
        if isinstance(given := self.argument(key), tuple):
            return np.array(given)
        if (data := self.contents(given)) is None:
            raise UnsupportedError(f"{_title(key)} must be a constant, but it is only known at run time.")
        return data.astype(given.dtype.arithmetic.numpy, copy=False)

    def numbers(self, key: Key) -> tuple[Any, ...]:
        return tuple(self.array(key).ravel().tolist())

    def integers(self, key: Key) -> tuple[int, ...]:
        return tuple(map(int, self.numbers(key)))

    def sizes(self, key: Key) -> tuple[Dim, ...]:
        """An argument that may follow from the inputs' shapes, or from data. Then none may be negative."""
        return self.data_sizes.bind("size", self.unbound(key))

    def offsets(self, key: Key) -> tuple[Dim, ...]:
        """As `sizes`, for numbers of either sign."""
        unbound = self.unbound(key)
        return unbound if self.is_size(key) else self.data_sizes.bind_signed("offset", unbound)

    def unbound(self, key: Key) -> tuple[Dim, ...]:
        """An argument's sizes. Those that come from data are variables, until `data_sizes` binds them."""
        given = self.argument(key)
        if isinstance(given, tuple) or self.is_constant(key):
            return self.integers(key)
        return tuple(map(as_size, self.elements(key) if self.is_size(key) else self.formulas(given)))

    def elements(self, key: Key) -> list[Expr]:
        """An operand that follows from constants and the inputs' shapes, as expressions."""
        given = self.argument(key)
        if isinstance(given, tuple) or (elements := self._folder.elements(given)) is None:
            raise UnsupportedError(
                f"{_title(key)} depends on the data, but must follow from constants and input shapes."
            )
        return list(elements.flat)

    def formulas(self, value: Value) -> list[Expr]:
        """A small tensor's elements, for `data_sizes.bind`. Integers and truth values are indices."""
        if not value.dtype.is_float and (data := self.contents(value)) is not None:
            return [build.const(max(-FARTHEST, min(int(number), FARTHEST))) for number in data.flat]
        if isinstance(count := build.product(value.shape), int) and count > MOST_COMPUTED_SIZES:
            raise UnsupportedError(
                f"it takes sizes from {value}, and the limit is {MOST_COMPUTED_SIZES} of them."
            )
        elements = self._folder.formulas(value, self.data_sizes).flat
        if value.dtype.is_float:
            return [build.cast(element, value.dtype.arithmetic) for element in elements]
        return [build.const(as_size(element)) for element in elements]

    def known(self, value: Value) -> Value:
        """A value that a converter has made, with its shape arithmetic followed."""
        assert value.producer is not None
        return self._folder.fold(value.producer)[0]


def _title(key: str | int) -> str:
    return f"'{key}'" if isinstance(key, str) else f"input {key}"
