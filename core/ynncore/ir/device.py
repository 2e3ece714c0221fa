"""Statements that are interpreted and never compiled: device threads, channels, checks and calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, cast

from ynncore.ir.expr import Dim, Expr, Reducer, Var
from ynncore.ir.loops import Buffer, Statement
from ynncore.ir.types import Data, DType

Memory: TypeAlias = Literal["global", "shared", "local"]
Level: TypeAlias = Literal["block", "thread", "virtual"]
Reach: TypeAlias = Literal["warp", "block", "grid"]

Size = TypeVar("Size", bound=Dim)

WARP_SIZE = 32


@dataclass(frozen=True, eq=False, repr=False)
class DeviceBuffer(Buffer):
    """`padding` unused elements follow each row."""

    memory: Memory
    padding: int = 0


@dataclass(frozen=True, eq=False)
class Channel:
    """A first-in, first-out queue that holds at most `capacity` values."""

    name: str
    dtype: DType
    capacity: int


@dataclass(frozen=True)
class Pointer:
    """`extent` elements of a buffer from the flat position `offset`, which a call may read, write or both."""

    buffer: Buffer
    offset: Expr
    extent: Expr
    mode: Literal["r", "w", "rw"]


@dataclass(frozen=True)
class Launch:
    """One block, thread or virtual thread for each value of `variables`, the last changing fastest."""

    level: Level
    variables: tuple[Var, ...]
    body: Body


@dataclass(frozen=True)
class Barrier:
    reach: Reach


@dataclass(frozen=True)
class WarpShuffle:
    """`result` is `value` as the thread at `lane` of the same warp sees it."""

    result: Var
    value: Expr
    lane: Expr


@dataclass(frozen=True)
class AllReduce:
    """`values` combined over the threads that differ only in `axes`, and for which `condition` holds."""

    results: tuple[Var, ...]
    reducer: Reducer
    values: tuple[Expr, ...]
    condition: Expr
    axes: tuple[Var, ...]


@dataclass(frozen=True)
class Open:
    """Provides an empty channel for the rest of the block."""

    channel: Channel


@dataclass(frozen=True)
class Send:
    """Waits for room for all of `values`."""

    channel: Channel
    values: tuple[Expr, ...]


@dataclass(frozen=True)
class Receive:
    """Waits for a window of values, then removes the first `advance` of them."""

    channel: Channel
    results: tuple[Var, ...]
    advance: int


@dataclass(frozen=True)
class Enqueue:
    """The body runs on a queue of its own, after that queue's earlier work, while the issuer goes on."""

    queue: str
    body: Body


@dataclass(frozen=True)
class Drain:
    """Waits for the work that this thread put on `queue`, or without one, on any."""

    queue: str | None


@dataclass(frozen=True)
class Otherwise:
    """Runs where the `If` just before it did not."""

    body: Body


@dataclass(frozen=True)
class Assert:
    condition: Expr
    message: str


@dataclass(frozen=True)
class ExternCall:
    """Calls a function by name. With `once`, the first result serves the whole thread or run."""

    result: Var | None
    name: str
    arguments: tuple[Expr | str | Pointer, ...]
    once: Literal["thread", "run"] | None = None


@dataclass(frozen=True)
class Log:
    label: str
    values: tuple[Expr, ...]


@dataclass(frozen=True)
class Free:
    buffer: Buffer


@dataclass(frozen=True)
class Labelled:
    """Labels its body. Races go unchecked in an "extern" one. A "shader" must write one global element."""

    label: str
    kind: Literal["label", "extern", "shader"]
    body: Body


Threaded: TypeAlias = Launch | Barrier | WarpShuffle | AllReduce | Open | Send | Receive | Enqueue | Drain
AnyStatement: TypeAlias = Statement | Threaded | Otherwise | Assert | ExternCall | Log | Free | Labelled
Body: TypeAlias = Sequence[AnyStatement]


@dataclass(frozen=True, eq=False)
class DeviceProgram:
    """A body with the global buffers that it is given. A buffer may be both an input and an output."""

    name: str
    body: Body
    inputs: Mapping[str, Buffer]
    outputs: Mapping[str, Buffer]
    constants: Mapping[Buffer, Data]


def flat_position(buffer: Buffer, shape: Sequence[Size], index: Sequence[Size]) -> Size:
    """How many elements from the start of its buffer an element lies, counting the rows' padding."""
    padding = buffer.padding if isinstance(buffer, DeviceBuffer) else 0
    position: Any = 0
    for axis, (part, extent) in enumerate(zip(index, shape, strict=True), 1):
        position = position * (extent + padding if axis == len(shape) else extent) + part
    return cast("Size", position)


def body_of(statement: AnyStatement) -> Body:
    return getattr(statement, "body", ())


def all_statements(body: Body) -> Iterator[AnyStatement]:
    """In the order in which they are printed."""
    for statement in body:
        yield statement
        yield from all_statements(body_of(statement))
