"""Expression nodes.

Nodes are interned: two expressions with the same structure are one object, so `==` and `is` both
compare structure in constant time. Build them with Python's operators and `ynncore.ir.build`, which
simplify as they go; call the classes directly only for leaves.
"""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass, fields
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakValueDictionary

from ynncore.errors import ShapeError
from ynncore.ir.types import INDEX, DType

if TYPE_CHECKING:
    from ynncore.ir.stage import Array


class Op(Enum):
    """A scalar primitive. Operands share one type, and comparisons give bool.

    Integer arithmetic wraps. `DIV` and `REM` truncate, `FLOORDIV` and `MOD` floor, and an integer
    divided by zero gives zero. `MIN` and `MAX` keep NaN. `ROUND` rounds half to even. `SHR` keeps the
    sign of a signed type, and a shift by the width or more moves every bit out. `FMA` is a·b + c,
    rounded once or twice as the CPU prefers.
    """

    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "/"
    FLOORDIV = "//"
    MOD = "%"
    REM = "rem"
    MIN = "min"
    MAX = "max"
    POW = "pow"
    ATAN2 = "atan2"
    COPYSIGN = "copysign"
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"
    SHR = ">>"
    EQ = "=="
    NE = "!="
    LT = "<"
    LE = "<="
    FMA = "fma"
    NOT = "~"
    NEG = "neg"
    ABS = "abs"
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND = "round"
    TRUNC = "trunc"
    SQRT = "sqrt"
    CBRT = "cbrt"
    EXP = "exp"
    EXPM1 = "expm1"
    LOG = "log"
    LOG1P = "log1p"
    ERF = "erf"
    SIN = "sin"
    COS = "cos"
    TAN = "tan"
    TANH = "tanh"
    SIGMOID = "sigmoid"
    LEADING_ZEROS = "leading_zeros"
    POPCOUNT = "popcount"

    __hash__ = object.__hash__

    @property
    def needs_floats(self) -> bool:
        return self in _ON_FLOATS

    @property
    def is_bitwise(self) -> bool:
        return self in _ON_BITS

    @property
    def takes_bools(self) -> bool:
        return self in _ON_BOOLS


COMPARISONS = frozenset({Op.EQ, Op.NE, Op.LT, Op.LE})
_ON_FLOATS = {Op.ATAN2, Op.COPYSIGN, Op.FMA, Op.SQRT, Op.CBRT, Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P}
_ON_FLOATS |= {Op.ERF, Op.SIN, Op.COS, Op.TAN, Op.TANH, Op.SIGMOID}
_ON_BITS = {Op.AND, Op.OR, Op.XOR, Op.NOT, Op.SHL, Op.SHR, Op.LEADING_ZEROS, Op.POPCOUNT}
_ON_BOOLS = {Op.AND, Op.OR, Op.XOR, Op.NOT, Op.MIN, Op.MAX} | COMPARISONS

_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_interning = threading.RLock()
NAMED_SIZES: WeakValueDictionary[str, NamedSize] = WeakValueDictionary()
"""Those of every graph that is alive, so that a printed schedule can refer to them."""
_NOTHING: frozenset[Any] = frozenset()


class _Interned(type):
    def __call__(cls, *parts: Any) -> Any:
        if cls is Previous and len(parts) == 2:
            parts = (*parts, ())
        # repr tells 0.0 from -0.0, and makes NaN equal to itself.
        key = (cls, repr(parts[0]), parts[1]) if cls is Const else (cls, *parts)
        node = _interned.get(key)
        if node is None:
            with _interning:
                node = _interned.setdefault(key, super().__call__(*parts))
        return node


@dataclass(frozen=True, eq=False, repr=False)
class Expr(metaclass=_Interned):
    """A scalar expression."""

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType: ...
        @property
        def children(self) -> tuple[Expr, ...]: ...
        @property
        def free(self) -> frozenset[Var | Symbol]:
            """The variables and symbols that the value depends on."""

        @property
        def reads(self) -> bool:
            """Whether the value depends on memory."""

        @property
        def length(self) -> int:
            """How many nodes it has when written out, with each use of a shared one counted."""

        @property
        def limits(self) -> tuple[float, float]:
            """Constant bounds on an index, both included; infinite where there is none."""

    __array_ufunc__ = None  # `np.int64(2) * expr` reaches __rmul__

    def _describe(self, dtype: DType, *children: Expr) -> None:
        free, reads, length = _NOTHING, False, 1
        for child in children:
            free = free | child.free if free else child.free
            reads = reads or child.reads
            length += child.length
        vars(self).update(dtype=dtype, children=children, free=free, reads=reads, length=length)
        vars(self)["limits"] = _ranges.limits(self) if dtype is INDEX else dtype.limits

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return _printer.show(self)

    def __bool__(self) -> bool:
        if isinstance(self, Const):
            return bool(self.value)
        raise ShapeError(f"`{self}` is symbolic, so Python's `if` cannot decide it. Give a fixed size.")

    def __add__(self, other: Operand) -> Expr:
        return _binary(Op.ADD, self, other)

    def __radd__(self, other: Operand) -> Expr:
        return _build.apply(Op.ADD, other, self)

    def __sub__(self, other: Operand) -> Expr:
        return _binary(Op.SUB, self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return _build.apply(Op.SUB, other, self)

    def __mul__(self, other: Operand) -> Expr:
        return _binary(Op.MUL, self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return _build.apply(Op.MUL, other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return _binary(Op.DIV, self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return _build.apply(Op.DIV, other, self)

    def __floordiv__(self, other: Operand) -> Expr:
        return _binary(Op.FLOORDIV, self, other)

    def __rfloordiv__(self, other: Operand) -> Expr:
        return _build.apply(Op.FLOORDIV, other, self)

    def __mod__(self, other: Operand) -> Expr:
        return _binary(Op.MOD, self, other)

    def __rmod__(self, other: Operand) -> Expr:
        return _build.apply(Op.MOD, other, self)

    def __and__(self, other: Operand) -> Expr:
        return _binary(Op.AND, self, other)

    def __or__(self, other: Operand) -> Expr:
        return _binary(Op.OR, self, other)

    def __rand__(self, other: Operand) -> Expr:
        return _build.apply(Op.AND, other, self)

    def __ror__(self, other: Operand) -> Expr:
        return _build.apply(Op.OR, other, self)

    def __xor__(self, other: Operand) -> Expr:
        return _binary(Op.XOR, self, other)

    def __lshift__(self, other: Operand) -> Expr:
        return _binary(Op.SHL, self, other)

    def __rshift__(self, other: Operand) -> Expr:
        return _binary(Op.SHR, self, other)

    def __lt__(self, other: Operand) -> Expr:
        return _binary(Op.LT, self, other)

    def __le__(self, other: Operand) -> Expr:
        return _binary(Op.LE, self, other)

    def __gt__(self, other: Operand) -> Expr:
        return _binary(Op.LT, other, self)

    def __ge__(self, other: Operand) -> Expr:
        return _binary(Op.LE, other, self)

    def __neg__(self) -> Expr:
        return _build.apply(Op.NEG, self)

    def __invert__(self) -> Expr:
        return _build.apply(Op.NOT, self)

    def __abs__(self) -> Expr:
        return _build.apply(Op.ABS, self)


def _binary(op: Op, left: Operand, right: Operand) -> Expr:
    """An object that wraps an expression, as users' indices do, gets to define the operation itself."""
    if hasattr(left, "wraps_expression") or hasattr(right, "wraps_expression"):
        return NotImplemented  # type: ignore[no-any-return]
    return _build.apply(op, left, right)


Operand: TypeAlias = Expr | float
Dim: TypeAlias = int | Expr
"""A size: a Python int where it is known, else an expression over symbols."""
Monomial: TypeAlias = tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Const(Expr):
    value: Any
    type: DType

    def __post_init__(self) -> None:
        self._describe(self.type)


@dataclass(frozen=True, eq=False, repr=False)
class Symbol(Expr):
    """A size that is given at reshape. It is never negative."""

    name: str

    def __post_init__(self) -> None:
        self._describe(INDEX)
        vars(self)["free"] = frozenset({self})


@dataclass(frozen=True, eq=False, repr=False)
class NamedSize(Expr):
    """A long formula over symbols, as a leaf that every later size shares. See `ynncore.ir.named_sizes`.

    `digest` is a hash of the definition, so a size has the same name in every process.
    """

    definition: Expr
    digest: str

    def __post_init__(self) -> None:
        self._describe(INDEX)
        vars(self).update(free=self.definition.free, limits=self.definition.limits)
        NAMED_SIZES[self.name] = self

    @property
    def name(self) -> str:
        return f"size_{self.digest[:8]}"


@dataclass(frozen=True, eq=False, repr=False)
class Var(Expr):
    """An axis or loop counter in [0, extent), or without an extent any value of its type."""

    name: str
    extent: Expr | None
    type: DType

    def __post_init__(self) -> None:
        self._describe(self.type)
        vars(self)["free"] = frozenset({self})

    @property
    def size(self) -> Dim:
        assert self.extent is not None
        return _build.dim(self.extent)


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Expr):
    """An index polynomial in canonical form: offset + Σ coefficient·Π factors."""

    terms: tuple[tuple[Monomial, int], ...]
    offset: int

    def __post_init__(self) -> None:
        self._describe(INDEX, *(factor for factors, _ in self.terms for factor in factors))


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Expr):
    op: Op
    operands: tuple[Expr, ...]

    def __post_init__(self) -> None:
        self._describe(DType.BOOL if self.op in COMPARISONS else self.operands[0].dtype, *self.operands)


@dataclass(frozen=True, eq=False, repr=False)
class Cast(Expr):
    """A conversion. Floats truncate and saturate to integers, with NaN as 0; integers wrap."""

    value: Expr
    type: DType

    def __post_init__(self) -> None:
        self._describe(self.type, self.value)


@dataclass(frozen=True, eq=False, repr=False)
class Bitcast(Expr):
    """The same bits as another type of equal width."""

    value: Expr
    type: DType

    def __post_init__(self) -> None:
        self._describe(self.type, self.value)


@dataclass(frozen=True, eq=False, repr=False)
class Select(Expr):
    """One of two values. Both may be computed, so both must read in bounds."""

    condition: Expr
    then: Expr
    otherwise: Expr

    def __post_init__(self) -> None:
        self._describe(self.then.dtype, self.condition, self.then, self.otherwise)


@dataclass(frozen=True, eq=False, repr=False)
class Guard(Select):
    """A select whose arms read memory only where they are chosen."""


@dataclass(frozen=True, eq=False, repr=False)
class Read(Expr):
    source: Array
    indices: tuple[Expr, ...]

    def __post_init__(self) -> None:
        self._describe(self.source.dtype, *self.indices)
        vars(self)["reads"] = True


@dataclass(frozen=True, eq=False, repr=False)
class Checked(Expr):
    """An index that comes from data. Outside [0, extent) the run fails with `message`."""

    index: Expr
    extent: Expr
    message: str

    def __post_init__(self) -> None:
        self._describe(INDEX, self.index, self.extent)


@dataclass(frozen=True, eq=False, repr=False)
class Previous(Expr):
    """The stage's own element one step back along `axis`, or `initial` at the start: a scan.

    `at` gives its indices along the other axes, or is empty for the same ones.
    """

    axis: Var
    initial: Expr
    at: tuple[Expr, ...] = ()

    def __post_init__(self) -> None:
        self._describe(self.initial.dtype, self.axis, self.initial, *self.at)
        vars(self)["reads"] = True


@dataclass(frozen=True, eq=False, repr=False)
class Assign(Expr):
    """`value`, which replaces `element`. It stands only at the top of a write's loops (see `ir.write`)."""

    element: Read
    value: Expr

    def __post_init__(self) -> None:
        self._describe(self.value.dtype, self.element, self.value)


@dataclass(frozen=True)
class Reducer:
    """A commutative, associative way to combine tuples: `results` in terms of `left` and `right`."""

    name: str
    left: tuple[Var, ...]
    right: tuple[Var, ...]
    results: tuple[Expr, ...]
    identities: tuple[Expr, ...]

    @property
    def op(self) -> Op | None:
        """The primitive, if the reducer is just that."""
        match self.results:
            case (Apply(op, operands),) if operands == (*self.left, *self.right):
                return op
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Expr):
    """One component of `sources` combined over `axes`, whose extents may depend on outer axes."""

    reducer: Reducer
    axes: tuple[Var, ...]
    sources: tuple[Expr, ...]
    component: int

    def __post_init__(self) -> None:
        extents = (axis.extent for axis in self.axes if axis.extent is not None)
        self._describe(self.sources[self.component].dtype, *self.sources, *extents)
        vars(self)["free"] = self.free.difference(self.axes)


UNBOUNDED = (-math.inf, math.inf)

# These modules build on the classes above, and the methods above call them.
from ynncore.ir import build as _build  # noqa: E402
from ynncore.ir import constant_bounds as _ranges  # noqa: E402
from ynncore.ir import printer as _printer  # noqa: E402
