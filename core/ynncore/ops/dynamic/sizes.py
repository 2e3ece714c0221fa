"""Keeping track of the sizes that come from data, while a graph is being built."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence

import numpy as np

from ynncore.errors import UnsupportedError
from ynncore.graph.body import expand, rebuild
from ynncore.graph.node import Body, Node, Value, nodes_of, symbols_in
from ynncore.graph.operator import Operator, Unknown, placeholders
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Symbol, Var
from ynncore.ir.types import INDEX
from ynncore.ops.composing.bundle import Bundle
from ynncore.ops.dynamic.reading import Element, ReadSizes


class DataSizes:
    """The sizes that come from data in one graph or body. `taken` has the names of the inputs' symbols.

    Take each symbol from `symbol` or `bind`, `note` the nodes that you make with them, and finish with
    `attach`.

    >>> from ynncore.graph.graph import Graph
    >>> from ynncore.graph.node import TensorType
    >>> from ynncore.ir.types import DType
    >>> from ynncore.ops.movement.sources import Iota
    >>> sizes, n = DataSizes(), Value(TensorType(DType.I64, ()), "n")
    >>> (count,) = sizes.bind("count", [2 * sizes.elements(n)[0]])
    >>> (y,) = sizes.attach([Iota((count,))()])
    >>> y, Graph({"y": y}).nodes
    (i64[count_1], (read_sizes, iota))
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._made: set[Symbol] = set()
        self._numbers: Counter[str] = Counter()
        self._variables: dict[Value, list[Var]] = {}
        self._sources: dict[Var, tuple[Value, tuple[int, ...]]] = {}
        self._symbols: dict[Hashable, Symbol] = {}
        self._binders: dict[str, Value] = {}

    def inner(self) -> DataSizes:
        """The same for a body, whose symbols differ from all others and are not seen outside it."""
        inner = DataSizes()
        inner._taken, inner._made, inner._numbers = self._taken, self._made, self._numbers
        return inner

    def symbol(self, stem: str, key: Hashable = None) -> Symbol:
        """A new symbol, such as "count_1". Sizes that are sure to be equal share one by sharing a `key`."""
        if key is not None and key in self._symbols:
            return self._symbols[key]
        while True:
            self._numbers[stem] += 1
            if (name := f"{stem}_{self._numbers[stem]}") not in self._taken:
                break
        self._taken.add(name)
        self._made.add(Symbol(name))
        self._symbols[key] = Symbol(name)
        return Symbol(name)

    def is_from_data(self, size: Dim) -> bool:
        """Whether it is just a symbol from here, or from the graphs around."""
        return size in self._made

    def elements(self, value: Value) -> list[Expr]:
        """A variable for each element of a small tensor, for the formulas that `bind` takes."""
        if value not in self._variables:
            shape = [size for size in value.shape if isinstance(size, int)]
            if len(shape) < value.rank:
                raise UnsupportedError(f"it takes sizes from {value}, whose own length is not fixed.")
            dtype = value.dtype.arithmetic if value.dtype.is_float else INDEX
            self._variables[value] = []
            for place in np.ndindex(*shape):
                variable = Var(f"element{len(self._sources)}", None, dtype)
                self._sources[variable] = value, place
                self._variables[value].append(variable)
        return list(self._variables[value])

    def reads_data(self, formula: Expr) -> bool:
        return any(variable in self._sources for variable in formula.free)

    def bind(self, stem: str, formulas: Iterable[Dim]) -> tuple[Dim, ...]:
        """The formulas as sizes: a symbol for each that depends on `elements`. None may turn out negative."""
        listed = list(formulas)
        from_data = [f for f in listed if isinstance(f, Expr) and self.reads_data(f)]
        if new := [formula for formula in dict.fromkeys(from_data) if formula not in self._symbols]:
            used = {v for formula in new for v in formula.free if isinstance(v, Var) and v in self._sources}
            variables = sorted(used, key=lambda variable: variable.name)
            operands = list(dict.fromkeys(self._sources[variable][0] for variable in variables))
            elements = tuple(
                Element(v, operands.index(self._sources[v][0]), self._sources[v][1]) for v in variables
            )
            symbols = tuple(self.symbol(stem, formula) for formula in new)
            self.note([ReadSizes(symbols, tuple(new), elements)(*operands)])
        return tuple(self._symbols[f] if f in from_data else build.dim(f) for f in listed)

    def bind_signed(self, stem: str, formulas: Iterable[Dim]) -> tuple[Dim, ...]:
        """As `bind`, for numbers of either sign. Each is the difference of two symbols."""
        listed = list(map(build.const, formulas))
        from_data = [formula for formula in listed if self.reads_data(formula)]
        bound = self.bind(stem, [build.maximum(sign * each, 0) for each in from_data for sign in (1, -1)])
        differences = {f: up - down for f, up, down in zip(from_data, bound[::2], bound[1::2], strict=True)}
        return tuple(build.dim(differences.get(formula, formula)) for formula in listed)

    def note(self, values: Iterable[Value]) -> None:
        """Remember those of the values' producers that bind sizes."""
        for value in values:
            for name in sorted(value.producer.signature.binds if value.producer else ()):
                self._binders.setdefault(name, value)

    def attach(self, results: Sequence[Value], outside: Container[Value] = ()) -> list[Value]:
        """The results, rebuilt so that each node depends on the nodes that bind its sizes.

        A node that sees a symbol in an input's shape does already. Any other gets the binding node's result
        as one more input, which it does not read. Values `outside` are left as they are.
        """
        if not self._binders:
            return list(results)
        new: dict[Value, Value] = {}

        def with_binders(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
            seen = symbols_in(size for value in inputs for size in value.shape) | node.signature.binds
            binders = [self._binders[n] for n in sorted(node.signature.symbols - seen) if n in self._binders]
            if not binders or isinstance(node.operator, Unknown):
                return None
            inputs += tuple(dict.fromkeys(new.get(value, value) for value in binders))
            widened = _ignoring_more(node, inputs)
            return Node(widened, inputs, node.name, node.output_names, node.origins, node.site).outputs

        # A binder only uses sizes that were bound before it, so in this order each is ready in time.
        for node in nodes_of([*self._binders.values(), *results], outside):
            new |= rebuild([node], {v: new[v] for v in node.inputs if v in new}, with_binders)
        return [new.get(value, value) for value in results]


def _ignoring_more(node: Node, inputs: Sequence[Value]) -> Operator:
    """The node's operator, able to take these inputs, of which it reads only the node's own."""
    operator = node.operator
    if operator.ignores_more_inputs:
        return operator
    operands = placeholders(value.type for value in inputs)
    own = operands[: len(node.inputs)]
    if isinstance(operator, Bundle):
        # A plain bundle, since the optimizer would open any other, and its parts would not wait for the size.
        return Bundle(operator.kind, Body.of(operands, expand(operator.body, own)))
    return Bundle(operator.label, Body.of(operands, Node(operator, own).outputs))
