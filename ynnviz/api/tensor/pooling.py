"""Pooling and resizing, over the axes between batch and channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypeVar, get_args

from ynncore.errors import ShapeError
from ynncore.graph.node import TensorType, Value
from ynncore.ir.expr import Dim
from ynncore.ops.spatial.pooling import ArgmaxPool, AveragePool, MaxPool, Pool, Unpool
from ynncore.ops.spatial.resize import Coordinates, Mode, Resize, Rounding
from ynncore.ops.statistics.reductions import Mean
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import Size, choice, flag, per_axis, reported
from ynnviz.api.tensor.layers import Pads, Steps, padding_of
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    apply,
    as_value,
)

P = TypeVar("P", bound=Pool)


class Pooling(TensorBase):
    __slots__ = ()

    def _pool(
        self,
        kind: type[P],
        window: Steps,
        stride: Steps | None,
        padding: Pads,
        dilation: Steps,
        ceil_mode: bool,
    ) -> P:
        count = self._spatial_count()
        cells = per_axis(window, "window", count)
        return kind(
            cells if stride is None else per_axis(stride, "stride", count),
            per_axis(dilation, "dilation", count),
            padding_of(padding, count),
            window=cells,
            ceil_mode=flag(ceil_mode, "ceil_mode"),
        )

    def _spatial_count(self) -> int:
        if self.ndim < 3:
            raise ShapeError(f"input {self.value} must have 3 axes or more: batch, positions, then channels.")
        return self.ndim - 2

    @reported
    def max_pool(
        self,
        window: Steps,
        stride: Steps | None = None,
        *,
        padding: Pads = "valid",
        dilation: Steps = 1,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> Self:
        """The maximum of each window over the axes between batch and channels.

        The stride defaults to the window's size. `padding` is as for `conv2d`, and never wins. With
        `ceil_mode`, a last window may hang over the end.

        >>> x = yv.constant(np.arange(8.0).reshape(1, 2, 4, 1))
        >>> x.max_pool(2).numpy()[0, ..., 0]
        array([[5., 7.]])
        """
        return self._rearrange(self._pool(MaxPool, window, stride, padding, dilation, ceil_mode), name=name)

    @reported
    def average_pool(
        self,
        window: Steps,
        stride: Steps | None = None,
        *,
        padding: Pads = "valid",
        dilation: Steps = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = False,
        name: str | None = None,
    ) -> Self:
        """The mean of each window, with the arguments of `max_pool`. Padding counts only if asked.

        >>> x = yv.constant(np.arange(8.0).reshape(1, 2, 4, 1))
        >>> x.average_pool(2).numpy()[0, ..., 0]
        array([[2.5, 4.5]])
        """
        operator = self._pool(AveragePool, window, stride, padding, dilation, ceil_mode)
        counted = flag(count_include_pad, "count_include_pad")
        return self._apply_to_floats(replace(operator, count_include_pad=counted), name)

    @reported
    def argmax_pool(
        self,
        window: Steps,
        stride: Steps | None = None,
        *,
        padding: Pads = "valid",
        dilation: Steps = 1,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> tuple[Self, Self]:
        """`max_pool`, and each maximum's int64 position in its picture: row·width + column.

        >>> x = yv.constant(np.arange(8.0).reshape(1, 2, 4, 1))
        >>> x.argmax_pool(2)[1].numpy()[0, ..., 0]
        array([[5, 7]])
        """
        operator = self._pool(ArgmaxPool, window, stride, padding, dilation, ceil_mode)
        values, positions = map(type(self), apply(operator, (self.value,), name))
        return values, positions

    @reported
    def unpool(
        self,
        positions: Operand,
        window: Steps,
        stride: Steps | None = None,
        *,
        padding: Pads = "valid",
        size: Sequence[Size] | None = None,
        name: str | None = None,
    ) -> Self:
        """Zeros, with each element at the position that `argmax_pool` gave for it.

        The window, stride and padding are the pool's. `size` is the spatial size of the pool's input, which
        is needed if the windows left some of it over.

        >>> values, positions = yv.constant(np.arange(8.0).reshape(1, 2, 4, 1)).argmax_pool(2)
        >>> values.unpool(positions, 2).numpy()[0, ..., 0]
        array([[0., 0., 0., 0.],
               [0., 5., 0., 7.]])
        """
        pool = self._pool(MaxPool, window, stride, padding, 1, False)
        cells = per_axis(window, "window", self.ndim - 2)
        if size is not None:
            sizes = self._spatial_sizes(size)
        elif pool.padding in ("same", "same_lower"):
            sizes = tuple(count * step for count, step in zip(self.shape[1:-1], pool.strides, strict=True))
        else:
            geometry = zip(
                self.shape[1:-1], pool.strides, cells, pool.amounts(self.value, cells), strict=True
            )
            sizes = tuple((count - 1) * step + span - sum(pair) for count, step, span, pair in geometry)
        source = Value(TensorType(self.value.dtype, (self.shape[0], *sizes, self.shape[-1])))
        before = tuple(pair[0] for pair in pool.amounts(source, cells))
        operator = Unpool(cells, pool.strides, sizes, before if set(before) != {0} else ())
        return self._rearrange(operator, as_value(positions, "positions", name="positions"), name=name)

    def _spatial_sizes(self, given: object) -> tuple[Dim, ...]:
        count = self._spatial_count()
        sizes = arguments.sizes(given if arguments.is_list(given) else (given,) * count)
        if len(sizes) != count:
            raise ShapeError(f"size {sizes} must have one entry for each of the {count} spatial axes.")
        return sizes

    @reported
    def global_average_pool(self, keepdims: bool = False, *, name: str | None = None) -> Self:
        """The mean over the axes between batch and channels.

        >>> yv.input("x", (1, 7, 7, 64)).global_average_pool().shape
        (1, 64)
        """
        axes = tuple(range(1, 1 + self._spatial_count()))
        return self._apply_to_floats(Mean(axes, flag(keepdims, "keepdims")), name)

    @reported
    def resize(
        self,
        size: Size | Sequence[Size],
        mode: str = "linear",
        *,
        coordinates: str = "half_pixel",
        antialias: bool = False,
        name: str | None = None,
    ) -> Self:
        """The axes between batch and channels sampled at a new size: "nearest", "linear" or "cubic".

        Cell o samples (o + ½)·old/new − ½ with "half_pixel" coordinates, o·old/new with "asymmetric" (the
        legacy mode of TensorFlow), and o·(old − 1)/(new − 1) with "align_corners". `antialias` widens the
        filter when shrinking.

        >>> x = yv.constant(np.arange(8.0).reshape(1, 2, 4, 1))
        >>> x.resize((1, 2)).numpy()[0, ..., 0]
        array([[2.5, 4.5]])
        """
        sizes = self._spatial_sizes(size)
        modes: tuple[Mode, ...] = get_args(Mode)
        conventions: tuple[Coordinates, ...] = ("half_pixel", "asymmetric", "align_corners")
        operator = Resize(
            tuple(range(1, self.ndim - 1)),
            sizes,
            mode=choice(mode, "mode", modes),
            coordinates=choice(coordinates, "coordinates", conventions),
            antialias=flag(antialias, "antialias"),
        )
        if operator.mode != "nearest":
            return self._apply_to_floats(operator, name)
        rounding: Rounding = "floor" if operator.coordinates == "asymmetric" else "round_prefer_ceil"
        return self._rearrange(replace(operator, rounding=rounding), name=name)
