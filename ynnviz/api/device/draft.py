"""A loop program while it is being written: its open blocks, and what each has in scope."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from reprlib import repr as brief
from typing import Any

from ynncore.errors import ArgumentError, DTypeError
from ynncore.graph.graph import Names
from ynncore.ir import build
from ynncore.ir.device import AnyStatement
from ynncore.ir.expr import Expr, Read, Reduce, Var
from ynncore.ir.loops import Buffer
from ynncore.ir.stage import Array
from ynncore.ir.traverse import replace_reads, walk
from ynncore.ir.types import INDEX, DType
from ynnviz.api.tensor.scalar import Scalar, plain_name, text, unwrap

LANE = "lane"
"""The name of a vector's own index."""


@dataclass(frozen=True, eq=False, repr=False)
class Version(Array):
    """A buffer as it stood when an expression read it. Expressions are lazy, so a later write would show."""

    buffer: Buffer


@dataclass
class _Block:
    kind: str
    counters: tuple[Var, ...] = ()
    statements: list[AnyStatement] = field(default_factory=list)
    scope: set[object] = field(default_factory=set)


class ProgramDraft:
    def __init__(self) -> None:
        self.blocks = [_Block("program")]
        self.inputs: dict[str, Buffer] = {}
        self.outputs: dict[str, Buffer] = {}
        self.functions: dict[str, Callable[..., Any]] = {}
        self.axis_names: dict[Var, str] = {}
        self.is_finished = False
        self._names: Names[object] = Names()
        self._names.assign(LANE, LANE)
        self._versions: dict[Buffer, Version] = {}

    def name(self, wish: object) -> str:
        if not isinstance(wish, str) or not wish.isidentifier():
            raise ArgumentError(f"a name must be a word such as 'tile', not {brief(wish)}.")
        return self._names.assign(object(), wish)

    def variable(self, wish: object, dtype: DType) -> Var:
        self.blocks[-1].scope.add(variable := Var(self.name(wish), None, dtype))
        return variable

    def add(self, statement: AnyStatement) -> None:
        if self.is_finished:
            raise ArgumentError("this program is finished. Write its statements inside its function.")
        self.blocks[-1].statements.append(statement)

    @contextmanager
    def block(self, kind: str, close: Callable[[Any], AnyStatement], *variables: Var) -> Iterator[None]:
        if kind not in ("if", "region"):
            self.changed()
        self.blocks.append(_Block(kind, variables, scope=set(variables)))
        try:
            yield
        finally:
            body = tuple(self.blocks.pop().statements)
        if body or kind == "if":
            self.add(close(body))

    @property
    def runner(self) -> str:
        """What runs the next statement: "program", "block", "thread" or "queue"."""
        return next(
            b.kind for b in reversed(self.blocks) if b.kind in ("program", "block", "thread", "queue")
        )

    def require(self, thing: Any) -> None:
        if not any(thing in block.scope for block in self.blocks):
            raise ArgumentError(
                f"'{plain_name(thing)}' is used outside the block, or the program, that made it."
            )

    def version(self, buffer: Buffer) -> Version:
        return self._versions.setdefault(buffer, Version(buffer.name, buffer.dtype, buffer.shape, buffer))

    def changed(self, buffer: Buffer | None = None) -> None:
        """From here on a buffer, or without one any that can be written, may hold other values."""
        for each in [buffer] if buffer is not None else list(self._versions):
            if each not in self.inputs.values() or each in self.outputs.values():
                self._versions.pop(each, None)

    def expression(self, given: object, dtype: DType | None = None, is_vector: bool = False) -> Expr:
        """A user's value as an expression over what is in scope."""
        expr = replace_reads(unwrap(given, dtype), self._current)
        if not is_vector and lanes_of(expr):
            raise DTypeError(
                f"`{text(expr)}` is a vector, which only a store takes. Pick a lane with shuffle."
            )
        for variable in expr.free.difference(lanes_of(expr)):
            self.require(variable)
        self.axis_names |= {a: plain_name(a) for e in walk(expr) if isinstance(e, Reduce) for a in e.axes}
        return expr

    def index(self, given: object, role: str) -> Expr:
        return self.expression(as_index(given, role))

    def condition(self, given: object) -> Expr:
        if (test := self.expression(given)).dtype is not DType.BOOL:
            raise DTypeError(
                f"the condition `{text(test)}` is {test.dtype}, not bool. Compare it with something."
            )
        return test

    def _current(self, read: Read) -> Read:
        source = read.source
        if isinstance(source, Buffer):
            return read
        if not isinstance(source, Version):
            raise ArgumentError(f"a loop program cannot read the tensor '{source.name}'. Make it an input.")
        self.require(source.buffer)
        if self._versions.get(source.buffer) is not source:
            raise ArgumentError(
                f"`{text(read)}` was written down before a store, loop or wait that may change it, but is "
                "read only now. Keep its earlier value with `let`, or index the buffer again here."
            )
        return Read(source.buffer, read.indices)


def as_index(given: object, role: str) -> Expr:
    if not (index := unwrap(given)).dtype.is_integer:
        raise DTypeError(f"{role} must be an integer, but `{text(index)}` is {index.dtype}.")
    return build.cast(index, INDEX)


def lanes_of(*values: Expr) -> set[Var]:
    return {v for value in values for v in value.free if isinstance(v, Var) and v.name == LANE}


def one_or_all(values: Any) -> Any:
    scalars = tuple(map(Scalar, values))
    return scalars[0] if len(scalars) == 1 else scalars
