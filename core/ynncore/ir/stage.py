"""Stages: arrays defined element by element."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read, Var
from ynncore.ir.named_sizes import shortened
from ynncore.ir.traverse import reads_in
from ynncore.ir.types import Data, DType
from ynncore.ordering import topological


@dataclass(frozen=True, eq=False, repr=False)
class Array:
    """Something that expressions read. A plain `Array` is supplied from outside."""

    name: str
    dtype: DType
    shape: tuple[Dim, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def stored(self, indices: Iterable[Dim]) -> Expr:
        """One element in its storage type, for operators that only move data."""
        sized = zip(indices, self.shape, strict=True)
        return Read(self, tuple(build.const(0 if extent == 1 else index) for index, extent in sized))

    def __getitem__(self, indices: Dim | Sequence[Dim]) -> Expr:
        """One element, widened for arithmetic. A dimension of size 1 broadcasts."""
        element = self.stored(indices if isinstance(indices, Sequence) else (indices,))
        return build.cast(element, self.dtype.arithmetic)

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Array):
    data: Data

    @staticmethod
    def of(name: str, data: Data) -> Constant:
        return Constant(name, DType.of(data.dtype), data.shape, data)


@dataclass(frozen=True, eq=False, repr=False)
class Stage(Array):
    """An array whose element at `axes` is `body`."""

    axes: tuple[Var, ...]
    body: Expr
    sources: tuple[Array, ...] = field(init=False)

    def __post_init__(self) -> None:
        vars(self)["sources"] = tuple(dict.fromkeys(read.source for read in reads_in(self.body)))

    def __repr__(self) -> str:
        return f"{self.name}[{', '.join(axis.name for axis in self.axes)}] = {self.body}"


def compute(
    name: str,
    shape: Sequence[Dim],
    element: Callable[..., Expr],
    dtype: DType | None = None,
    axis_names: Sequence[str] | None = None,
) -> Stage:
    """The stage whose element at (i0, i1, ...) is `element(i0, i1, ...)`, cast to `dtype` if given."""
    extents = tuple(map(shortened, shape))
    names = axis_names or [f"i{position}" for position in range(len(extents))]
    axes = tuple(build.axis(label, extent) for label, extent in zip(names, extents, strict=True))
    body = element(*(build.const(0) if axis.size == 1 else axis for axis in axes))
    body = build.cast(body, dtype or (DType.I64 if body.dtype is DType.INDEX else body.dtype))
    return Stage(name, body.dtype, extents, axes, body)


def stages_of(outputs: Iterable[Array]) -> list[Stage]:
    """The stages that `outputs` need, producers first."""
    arrays = topological(outputs, lambda array: array.sources if isinstance(array, Stage) else ())
    return [array for array in arrays if isinstance(array, Stage)]
