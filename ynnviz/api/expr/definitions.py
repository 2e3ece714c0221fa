"""From the expressions that a user's function gave to an operator: stages, bounds checks and names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ynncore.analysis.in_bounds import FALSE, TRUE, Domain
from ynncore.analysis.padding import padding_of
from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.checks import Check
from ynncore.graph.graph import Names
from ynncore.graph.node import Value
from ynncore.ir import build
from ynncore.ir.expr import Apply, Checked, Expr, Guard, Op, Read, Reduce, Symbol, Var
from ynncore.ir.stage import Array
from ynncore.ir.traverse import map_children, replace_reads, rewrite, substitute, walk
from ynncore.ir.types import DType
from ynncore.ops.user.compute import Compute, Definition, Slot
from ynncore.ordering import topological
from ynnviz.api.tensor.scalar import Captured, as_data, check_depth, new_axis, plain_name, text


class Earlier(Array):
    """A scan's state before the step, while the update is being written."""


class Definitions:
    """Collects the stages of one operator."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._stages: list[tuple[Array, tuple[Var, ...], Expr]] = []
        self._checks: dict[Expr, str] = {}
        self._hoisted: dict[object, Expr] = {}
        self._safe: dict[tuple[Expr, Domain], bool] = {}

    def prepare(self, axes: tuple[Var, ...], body: Expr) -> Expr:
        """The body ready to `add`. Repeated reductions, and padding inside one, get their own stages."""
        _check_form(axes, body)
        return self._hoist(self._relax(body, Domain(axes), {}), axes, Domain(axes), {})

    def add(
        self,
        name: str,
        axes: tuple[Var, ...],
        body: Expr,
        dtype: DType | None = None,
        finish: Callable[[Expr], Expr] = lambda checked: checked,
    ) -> Array:
        """A stage with its reads checked. `finish` may then rewrite them."""
        body = as_data(body) if dtype is None else build.cast(body, dtype)
        array = Array(name, body.dtype, tuple(axis.size for axis in axes))
        self._stages.append((array, axes, finish(self._check(body, Domain(axes), {}))))
        return array

    def operator(self, results: int, shown: Sequence[Expr]) -> tuple[Compute, tuple[Value, ...]]:
        """The operator whose outputs are the last stages, and its inputs."""
        sources = (source for _, _, body in self._stages for source in _sources(body))
        captured = [source for source in dict.fromkeys(sources) if isinstance(source, Captured)]
        slots: dict[Array, Slot] = {
            source: Slot(f"input{i}", source.dtype, source.shape, i) for i, source in enumerate(captured)
        }
        if any(_reads_state(body) for _, _, body in self._stages):
            raise ArgumentError("a scan's state can be read only in that scan's own update.")
        operands, definitions = tuple(slots.values()), []
        for array, axes, body in self._stages:
            slots[array] = Slot(array.name, array.dtype, array.shape, len(slots))
            body = replace_reads(body, lambda read: Read(slots[read.source], read.indices))
            definitions.append(Definition(slots[array], *_with_plain_names(axes, body)))
        checks = tuple(Check(condition, message) for condition, message in self._checks.items())
        known = {free for slot in operands for size in slot.shape for free in build.const(size).free}
        used = (
            e for _, _, body in self._stages for e in walk(body) if isinstance(e, Symbol) and e not in known
        )
        # The simplifier would drop these conditions, which are there so that the graph must give the sizes.
        checks += tuple(
            Check(Apply(Op.LE, (build.const(0), size)), f"{size} is a size.") for size in dict.fromkeys(used)
        )
        formula = ", ".join(map(text, shown))
        operator = Compute(self.kind, operands, tuple(definitions), results, checks, formula)
        return operator, tuple(source.value for source in captured)

    def _relax(self, expr: Expr, domain: Domain, done: dict[object, Expr]) -> Expr:
        """Guards become plain selects where both arms are in bounds anyway."""
        if not expr.reads:
            return expr
        if (expr, domain) not in done:
            inner = domain.along(expr.axes) if isinstance(expr, Reduce) else domain
            result = map_children(expr, lambda child: self._relax(child, inner, done))
            if isinstance(result, Guard) and not self._needs_guard(result, domain):
                result = build.select(result.condition, result.then, result.otherwise)
            done[expr, domain] = result
        return done[expr, domain]

    def _needs_guard(self, guard: Guard, domain: Domain) -> bool:
        """Whether an arm has a doubtful read that is not made whichever arm is chosen."""
        condition, then, otherwise = map(_always_computed, guard.children)
        optional = (then ^ otherwise) - condition
        risky = (expr for expr in optional if isinstance(expr, Read | Checked | Guard | Reduce))
        return not all(self._is_safe(expr, domain) for expr in risky)

    def _is_safe(self, expr: Expr, domain: Domain) -> bool:
        """Whether every read is in bounds at all sizes, with no check."""
        if not expr.reads:
            return True
        if domain.conditions and self._is_safe(expr, Domain(domain.axes)):
            return True
        if (expr, domain) not in self._safe:
            safe = not isinstance(expr, Checked)
            for child, inner in _children_within(expr, domain):
                safe = safe and self._is_safe(child, inner)
            if safe and isinstance(expr, Read):
                cells = zip(expr.indices, map(build.const, expr.source.shape), strict=True)
                safe = all(not _depends_on_data(i) and domain.contains(i, n) is TRUE for i, n in cells)
            self._safe[expr, domain] = safe
        return self._safe[expr, domain]

    def _hoist(self, expr: Expr, axes: tuple[Var, ...], domain: Domain, done: dict[object, Expr]) -> Expr:
        if not expr.reads:
            return expr
        nested = domain.axes != axes
        if isinstance(expr, Guard):
            return self._padded(expr, domain) if nested else expr
        if (expr, domain) not in done:
            result = _map_within(expr, domain, lambda child, inner: self._hoist(child, axes, inner, done))
            if isinstance(result, Reduce) and not _reads_state(result):
                own = tuple(axis for axis in axes if axis in result.free)
                repeated = nested or any(axis.size != 1 for axis in axes if axis not in own)
                if repeated and all(v in own for v in result.free if isinstance(v, Var)):
                    if result not in self._hoisted:
                        self._hoisted[result] = Read(self.add(result.reducer.name, own, result), own)
                    result = self._hoisted[result]
            done[expr, domain] = result
        return done[expr, domain]

    def _padded(self, guard: Guard, domain: Domain) -> Expr:
        if (key := (guard, domain)) not in self._hoisted:
            self._hoisted[key] = guard
            if not _reads_state(guard) and (padding := padding_of(guard, domain)) is not None:
                self._check(guard, domain, {})  # so that a refusal is in the author's own terms
                axes = tuple(new_axis(f"i{place}", size) for place, size in enumerate(padding.shape))
                self._hoisted[key] = Read(self.add("padded", axes, padding.element(*axes)), padding.indices)
        return self._hoisted[key]

    def _check(self, expr: Expr, domain: Domain, done: dict[object, Expr]) -> Expr:
        """The expression with every index in bounds: proved now, at reshape, or by the kernel."""
        if self._is_safe(expr, domain):
            return expr
        if (expr, domain) not in done:
            result = _map_within(expr, domain, lambda child, inner: self._check(child, inner, done))
            if isinstance(result, Read):
                places = range(result.source.rank)
                result = Read(result.source, tuple(self._index(result, place, domain) for place in places))
            done[expr, domain] = result
        return done[expr, domain]

    def _index(self, read: Read, place: int, domain: Domain) -> Expr:
        index, extent, name = read.indices[place], read.source.shape[place], read.source.name
        if isinstance(index, Checked):
            return index
        if _depends_on_data(index):
            return build.checked(index, extent, f"an index of '{name}' is outside its axis of size {extent}.")
        condition = domain.contains(index, build.const(extent))
        if condition is not TRUE:
            message = _message(read, place, domain)
            if condition is FALSE:
                raise ShapeError(message)
            self._checks.setdefault(condition, message)
        return index


def _message(read: Read, place: int, domain: Domain) -> str:
    index, extent = read.indices[place], read.source.shape[place]
    low, high = domain.extremes(index)
    span = "cannot be bounded" if low is None or high is None else f"runs from {low} to {high}"
    return (
        f"{text(read)} may read out of bounds: index `{text(index)}` {span}, but axis {place} of "
        f"'{read.source.name}' has size {extent}. Change the shape, clip the index, "
        "or choose with yv.expr.select."
    )


def _depends_on_data(index: Expr) -> bool:
    extents = (build.const(variable.size) for variable in index.free if isinstance(variable, Var))
    return index.reads or any(map(_depends_on_data, extents))


def _always_computed(root: Expr) -> set[Expr]:
    return set(topological([root], lambda expr: () if isinstance(expr, Guard | Reduce) else expr.children))


def _children_within(expr: Expr, domain: Domain) -> list[tuple[Expr, Domain]]:
    """Each child, with the points at which it is computed."""
    match expr:
        case Guard(condition, then, otherwise):
            return [
                (condition, domain),
                (then, domain.where(condition)),
                (otherwise, domain.where(~condition)),
            ]
        case Reduce(_, axes, sources):
            inner = domain.along(axes)
            return [(child, inner if i < len(sources) else domain) for i, child in enumerate(expr.children)]
    return [(child, domain) for child in expr.children]


def _map_within(expr: Expr, domain: Domain, change: Callable[[Expr, Domain], Expr]) -> Expr:
    changed = iter([change(child, inner) for child, inner in _children_within(expr, domain)])
    return map_children(expr, lambda _: next(changed))


def _check_form(axes: tuple[Var, ...], body: Expr) -> None:
    check_depth(body)
    for variable in body.free.difference(axes):
        if isinstance(variable, Var):
            raise ArgumentError(
                f"`{plain_name(variable)}` is not one of this operator's indices, and nothing reduces "
                f"over it. Reduce over it, as in yv.expr.sum(value, {plain_name(variable)})."
            )


def _sources(body: Expr) -> Iterator[Array]:
    return (expr.source for expr in walk(body) if isinstance(expr, Read))


def _reads_state(expr: Expr) -> bool:
    return any(isinstance(source, Earlier) for source in _sources(expr))


def _with_plain_names(axes: tuple[Var, ...], body: Expr) -> tuple[tuple[Var, ...], Expr]:
    """Axes under their authors' names, numbered only where two have the same."""
    names: Names[str] = Names()
    reduced = (axis for expr in walk(body) if isinstance(expr, Reduce) for axis in expr.axes)
    for axis in (*axes, *reduced):
        names.assign(axis.name, plain_name(axis))

    def renamed(old: Sequence[Var]) -> dict[Var, Var]:
        return {axis: build.axis(names.of.get(axis.name, axis.name), axis.size) for axis in old}

    def rename(expr: Expr) -> Expr:
        if not isinstance(expr, Reduce):
            return expr
        moved = renamed(expr.axes)
        sources = tuple(substitute(source, moved) for source in expr.sources)
        return Reduce(expr.reducer, tuple(moved.values()), sources, expr.component)

    outer = renamed(axes)
    return tuple(outer.values()), substitute(rewrite(body, rename), outer)
