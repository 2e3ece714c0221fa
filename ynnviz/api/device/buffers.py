"""Buffers, channels and vectors, as the author of a loop program holds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.ir import build, device, loops
from ynncore.ir.expr import Dim, Expr, Read
from ynncore.ir.traverse import substitute
from ynnviz.api.common import arguments
from ynnviz.api.device.draft import LANE, ProgramDraft, as_index, lanes_of, one_or_all
from ynnviz.api.tensor.scalar import Scalar, ScalarLike, promoted, text

_MOST_LANES = 64


class Buffer:
    """Memory, or a view of it. Index it to read an element, and assign to an index to store one."""

    def __init__(
        self,
        draft: ProgramDraft,
        engine: device.DeviceBuffer,
        shape: Sequence[Dim],
        place: Callable[[Sequence[Expr]], Sequence[Expr]] = tuple,
    ) -> None:
        self._draft, self.engine, self._shape, self._place = draft, engine, tuple(shape), place

    @property
    def shape(self) -> tuple[int | Scalar, ...]:
        """The extents, fixed or symbolic."""
        return tuple(Scalar(size) if isinstance(size, Expr) else size for size in self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self.engine.dtype.numpy

    @property
    def flat(self) -> Buffer:
        """The same elements along one axis, in row-major order."""

        def place(indices: Sequence[Expr]) -> Sequence[Expr]:
            rest, parts = indices[0], list[Expr]()
            for extent in self._shape[:0:-1]:
                rest, parts = rest // extent, [rest % extent, *parts]
            return self._place([rest, *parts][: len(self._shape)])

        return Buffer(self._draft, self.engine, [build.product(self._shape)], place)

    def view(self, start: Any, shape: Any) -> Buffer:
        """The region of this shape whose first element is at `start`. It shares the memory."""
        corner = self._indices(start)
        extents = [build.dim(as_index(size, "a size")) for size in arguments.listed(shape)]
        if len(extents) != len(corner):
            raise ShapeError(f"a view of {self} needs {len(corner)} sizes, but got {len(extents)}.")
        return Buffer(
            self._draft,
            self.engine,
            extents,
            lambda i: self._place([a + b for a, b in zip(corner, i, strict=True)]),
        )

    def address(self, *indices: ScalarLike) -> Scalar:
        """How many bytes from the start of the memory an element lies."""
        position = device.flat_position(self.engine, self.engine.shape, self._place(self._indices(indices)))
        return Scalar(build.const(position * self.engine.dtype.bytes))

    def pointer(
        self, mode: str = "r", offset: ScalarLike = 0, extent: ScalarLike | None = None
    ) -> device.Pointer:
        """Flat elements from `offset`, for a call to read ("r"), write ("w") or both ("rw")."""
        if self._place is not tuple:
            raise ArgumentError(f"a view has no pointer. Take one to '{self.engine.name}', with an offset.")
        chosen: Any = arguments.choice(mode, "mode", ("r", "w", "rw"))
        if "w" in chosen:
            self._require_writable()
        start = as_index(offset, "offset")
        count = build.product(self._shape) - start if extent is None else as_index(extent, "extent")
        return device.Pointer(self.engine, start, count, chosen)

    def prefetch(self, *indices: ScalarLike) -> None:
        """A hint, which reads nothing, that an element will be needed."""
        self._draft.add(loops.Prefetch(self._element(indices, is_vector=False)))

    def free(self) -> None:
        """End the buffer's life before its block ends."""
        if self.engine.scope == "argument":
            raise ArgumentError(f"'{self.engine.name}' belongs to the caller, so it cannot be freed.")
        self._draft.require(self.engine)
        self._draft.add(device.Free(self.engine))
        self._draft.changed(self.engine)

    def __getitem__(self, key: Any) -> Scalar:
        read = Read(self._draft.version(self.engine), tuple(self._place(self._indices(key))))
        return Scalar(build.cast(read, read.dtype.arithmetic))

    def __setitem__(self, key: Any, value: ScalarLike) -> None:
        self._require_writable()
        element = self._element(key, is_vector=True)
        store = loops.Store(element, self._draft.expression(value, element.dtype, is_vector=True))
        lanes = lanes_of(element, store.value)
        if len(lanes) > 1 or lanes != lanes_of(element):
            counts = [
                " and ".join(sorted(str(v.size) for v in lanes_of(e))) or 1 for e in (store.value, element)
            ]
            raise ShapeError(f"cannot store {counts[0]} lanes in `{text(element)}`, which has {counts[1]}.")
        lane = next(iter(lanes), None)
        self._draft.add(
            store if lane is None else loops.For(lane, "vector", (store,), int(lane.limits[1]) + 1)
        )
        self._draft.changed(self.engine)

    def __iter__(self) -> NoReturn:
        raise DTypeError(f"Python cannot iterate over {self}. Use `with k.loop(i=...) as i`, and index it.")

    def __repr__(self) -> str:
        return f"{self.engine.name}: {self.engine.dtype}[{','.join(map(str, self._shape))}]"

    def _indices(self, key: Any) -> list[Expr]:
        keys = arguments.listed(key)
        if len(keys) != len(self._shape) or any(isinstance(each, slice) for each in keys):
            raise ShapeError(
                f"an element of {self} takes {len(self._shape)} indices and no slices, not {list(keys)}."
            )
        return [as_index(each, "an index") for each in keys]

    def _element(self, key: Any, is_vector: bool) -> Read:
        self._draft.require(self.engine)
        indices = self._place(self._indices(key))
        return Read(
            self.engine, tuple(self._draft.expression(index, is_vector=is_vector) for index in indices)
        )

    def _require_writable(self) -> None:
        if self.engine in self._draft.inputs.values() and self.engine not in self._draft.outputs.values():
            raise ArgumentError(f"input '{self.engine.name}' is read-only. Declare it with writable=True.")


class Channel:
    """A bounded first-in, first-out queue. A receiver sees all that the sender did before sending."""

    def __init__(self, draft: ProgramDraft, engine: device.Channel) -> None:
        self._draft, self._engine = draft, engine

    def send(self, *values: ScalarLike) -> None:
        """Wait until there is room for all the values, and add them."""
        draft, channel = self._draft, self._engine
        if not values:
            raise ArgumentError(f"send needs a value for channel '{channel.name}'.")
        draft.require(channel)
        draft.add(device.Send(channel, tuple(draft.expression(value, channel.dtype) for value in values)))
        draft.changed()

    def receive(self, count: int = 1, advance: int | None = None) -> Any:
        """Wait for `count` values and give them. The first `advance` leave the channel: by default, all."""
        draft, channel, count = self._draft, self._engine, arguments.integer(count, "count", 1)
        advance = count if advance is None else arguments.integer(advance, "advance", 0)
        if not advance <= count <= 1024:
            raise ArgumentError(f"receive needs advance <= count <= 1024, but got {advance} and {count}.")
        draft.require(channel)
        results = tuple(draft.variable("received", channel.dtype) for _ in range(count))
        draft.add(device.Receive(channel, results, advance))
        draft.changed()
        return one_or_all(results)


def ramp(base: ScalarLike, stride: ScalarLike, lanes: int) -> Scalar:
    """The vector base, base + stride, base + 2·stride, ... A value without lanes is broadcast against it."""
    return Scalar(_lane(lanes)) * stride + base


def shuffle(vectors: Sequence[ScalarLike], picks: Sequence[int]) -> Scalar:
    """The chosen lanes of the vectors laid end to end. A single pick gives a scalar."""
    elements: list[Expr] = []
    for vector in promoted(arguments.listed(vectors)):
        if len(lanes := lanes_of(vector)) > 1:
            raise ShapeError(f"`{text(vector)}` mixes vectors of different lengths.")
        places = [{lane: build.const(i)} for lane in lanes for i in range(int(lane.limits[1]) + 1)]
        elements += [substitute(vector, place) for place in places] or [vector]
    chosen = arguments.integers(picks, "a pick")
    if not chosen or not all(0 <= pick < len(elements) for pick in chosen):
        raise ArgumentError(f"picks must be lanes from 0 to {len(elements) - 1}, not {list(chosen)}.")
    result, lane = elements[chosen[-1]], _lane(len(chosen))
    for position in reversed(range(len(chosen) - 1)):
        result = build.guard(build.equal(lane, position), elements[chosen[position]], result)
    return Scalar(result)


def _lane(lanes: object) -> Expr:
    if (count := arguments.integer(lanes, "lanes", 1)) > _MOST_LANES:
        raise ArgumentError(f"a vector has at most {_MOST_LANES} lanes, not {count}.")
    return build.axis(LANE, count) if count > 1 else build.const(0)
