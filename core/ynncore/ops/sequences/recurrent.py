"""Recurrent layers, each as one product over all steps and then a scan.

The product applies the input weights, which need no earlier step. The scan's step is a second product,
with the hidden state, whose epilogue is the cell's formula. Operands are laid out as in ONNX.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias, get_args

from ynncore.errors import ArgumentError, DTypeError
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ops.common.axes import show_shape
from ynncore.ops.common.operands import require_floats, require_shape
from ynncore.ops.movement.indexing import length_from_data
from ynncore.ops.pointwise.elementwise import Elementwise, Math
from ynncore.text import quoted

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
SIGMOID, TANH = Math(Op.SIGMOID), Math(Op.TANH)


@dataclass(frozen=True)
class Recurrent(Primitive):
    """What the recurrent layers share.

    The inputs are x [steps, batch, features], input weights [directions, gates·hidden, features], recurrent
    weights [directions, gates·hidden, hidden], and then those of `optional` that `given` names:

    - `bias` [directions, 2·gates·hidden], for the input weights and then for the recurrent ones;
    - `lengths` [batch], the steps that each entry really has. Its outputs beyond them are 0;
    - `initial_h` and `initial_c` [directions, batch, hidden], which are otherwise 0;
    - `peepholes` [directions, 3·hidden].

    The outputs are every hidden state [steps, directions, batch, hidden] and each state's last value. With
    `batch_first`, the batch axis leads in x, in the initial states and in the outputs. `activations` lists
    each direction's in turn, and `clip` bounds what the gates' activations are given.
    """

    direction: Direction = "forward"
    batch_first: bool = False
    activations: tuple[Elementwise, ...] = ()
    clip: float | None = None
    given: tuple[str, ...] = field(default=(), repr=False)

    gates: ClassVar[int]
    usual_activations: ClassVar[tuple[Elementwise, ...]]
    states: ClassVar[tuple[str, ...]] = ("h",)
    optional: ClassVar[tuple[str, ...]] = ("bias", "lengths", "initial_h")

    @property
    def attributes(self) -> dict[str, object]:
        shown = super().attributes
        if self.activations:
            shown["activations"] = ", ".join(activation.label for activation in self.activations)
        return shown

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def passes(self) -> int:
        """How many steps of the scan make one step of the sequence."""
        return 1

    @property
    def slots(self) -> Sequence[str]:
        """The state that each of the scan's slots holds between two steps of the sequence."""
        return self.states

    @abstractmethod
    def cell(self, step: CellStep) -> Sequence[Expr]:
        """The next value of each slot, of which there are one or two."""

    def input_bias(self, layer: LayerOperands, direction: Expr, row: Expr) -> Expr:
        return layer.bias(direction, row) + layer.bias(direction, self.gates * layer.hidden + row)

    def define(self, *inputs: Array) -> list[Stage]:
        layer = LayerOperands(self, inputs)
        states = self._scan(layer, self._input_product(layer))
        finals = (self._final(layer, states, name) for name in self.states)
        return [self._every_hidden_state(layer, states), *finals]

    def _input_product(self, layer: LayerOperands) -> Stage:
        feature = build.axis("f", layer.features)

        def element(direction: Expr, time: Expr, entry: Expr, row: Expr) -> Expr:
            x = layer.x[(entry, time, feature) if self.batch_first else (time, entry, feature)]
            total = build.reduce(Op.ADD, [feature], x * layer.input_weights[direction, row, feature])
            return total + self.input_bias(layer, direction, row) if "bias" in self.given else total

        shape = (self.directions, layer.steps, layer.batch, self.gates * layer.hidden)
        return compute("gates", shape, element, axis_names=("d", "t", "n", "c"))

    def _scan(self, layer: LayerOperands, gates: Array) -> Stage:
        def element(direction: Expr, position: Expr, entry: Expr, slot: Expr, unit: Expr) -> Expr:
            step = CellStep(layer, gates, direction, position, entry, unit)
            values = list(self.cell(step))
            if "lengths" in self.given:
                is_running = step.number < layer.length(entry)
                values = [build.select(is_running, new, step.before(i)) for i, new in enumerate(values)]
            return build.select(build.equal(slot, 0), values[0], values[-1])

        shape = (self.directions, layer.steps * self.passes, layer.batch, len(self.slots), layer.hidden)
        return compute("states", shape, element, axis_names=("d", "t", "n", "state", "h"))

    def _every_hidden_state(self, layer: LayerOperands, states: Array) -> Stage:
        def element(*at: Expr) -> Expr:
            time, direction, entry = (at[1], at[2], at[0]) if self.batch_first else at[:3]
            position = (layer.time_of(direction, time, entry) + 1) * self.passes - 1
            return build.select(time < layer.length(entry), states[direction, position, entry, 0, at[3]], 0)

        inner = (layer.steps, self.directions)
        leading = (layer.batch, *inner) if self.batch_first else (*inner, layer.batch)
        names = "ntdh" if self.batch_first else "tdnh"
        return compute(self.label, (*leading, layer.hidden), element, layer.x.dtype, names)

    def _final(self, layer: LayerOperands, states: Array, name: str) -> Stage:
        def element(first: Expr, second: Expr, unit: Expr) -> Expr:
            direction, entry = (second, first) if self.batch_first else (first, second)
            last = states[direction, states.shape[1] - 1, entry, self.slots.index(name), unit]
            # An entry with no steps ends at 0 among longer ones, as in ONNX Runtime.
            otherwise = 0 if "lengths" in self.given else layer.initial(name, direction, entry, unit)
            return build.guard(layer.length(entry) > 0, last, otherwise)

        return compute(f"last_{name}", layer.state_shape, element, layer.x.dtype)


class LayerOperands:
    """One layer's inputs by name, checked against one another."""

    def __init__(self, operator: Recurrent, inputs: Sequence[Array]) -> None:
        self.operator = operator
        self.x, self.input_weights, self.recurrent_weights, *others = inputs
        self.optional = dict(zip(operator.given, others, strict=True))
        self._check_attributes()
        self._check_types()
        x, recurrent = self.x, self.recurrent_weights
        order = "batch, steps" if operator.batch_first else "steps, batch"
        require(x.rank == 3, f"input {show_shape(x.shape)} must be [{order}, features].")
        require(recurrent.rank == 3, f"recurrent weights {show_shape(recurrent.shape)} must have 3 axes.")
        self.steps, self.batch = x.shape[1::-1] if operator.batch_first else x.shape[:2]
        self.features, self.hidden = x.shape[2], recurrent.shape[2]
        leading = (self.batch, operator.directions)
        self.state_shape = (*(leading if operator.batch_first else leading[::-1]), self.hidden)
        self._check_shapes()

    def _named(self) -> dict[str, Array]:
        """Every input but x."""
        return {
            "input weights": self.input_weights,
            "recurrent weights": self.recurrent_weights,
            **self.optional,
        }

    def _check_attributes(self) -> None:
        operator = self.operator
        if operator.direction not in get_args(Direction):
            known = quoted(get_args(Direction))
            raise ArgumentError(f"direction must be one of {known}, not {operator.direction!r}.")
        wanted = len(operator.usual_activations) * operator.directions
        if len(operator.activations) not in (0, wanted):
            raise ArgumentError(f"it takes {wanted} activation(s), not {len(operator.activations)}.")
        if not self.optional.keys() <= set(operator.optional):
            raise ArgumentError(f"its optional inputs are {quoted(operator.optional)}, not {operator.given}.")

    def _check_types(self) -> None:
        require_floats(self.x.dtype, "the input")
        for name, array in self._named().items():
            if name != "lengths" and array.dtype.arithmetic is not self.x.dtype.arithmetic:
                raise DTypeError(f"the input is {self.x.dtype}, but {name} {array.dtype}. Convert one.")

    def _check_shapes(self) -> None:
        directions, rows = self.operator.directions, self.operator.gates * self.hidden
        shapes: dict[str, tuple[Dim, ...]] = {
            "input weights": (directions, rows, self.features),
            "recurrent weights": (directions, rows, self.hidden),
            "bias": (directions, 2 * rows),
            "lengths": (self.batch,),
            "initial_h": self.state_shape,
            "initial_c": self.state_shape,
            "peepholes": (directions, 3 * self.hidden),
        }
        for name, array in self._named().items():
            require_shape(array.shape, shapes[name], name)

    def _or_zero(self, name: str, *at: Dim) -> Expr:
        return self.optional[name][at] if name in self.optional else build.const(0, self.x.dtype.arithmetic)

    def bias(self, direction: Expr, row: Dim) -> Expr:
        return self._or_zero("bias", direction, row)

    def initial(self, state: str, direction: Expr, entry: Expr, unit: Expr) -> Expr:
        leading = (entry, direction) if self.operator.batch_first else (direction, entry)
        return self._or_zero(f"initial_{state}", *leading, unit)

    def length(self, entry: Expr) -> Expr:
        if "lengths" not in self.optional:
            return build.const(self.steps)
        return length_from_data(self.optional["lengths"][entry], self.steps)

    def time_of(self, direction: Expr, number: Expr, entry: Expr) -> Expr:
        """The time that a direction reaches after `number` steps. The inverse is the same function."""
        backwards = build.maximum(self.length(entry) - 1 - number, 0)
        if self.operator.direction == "bidirectional":
            return build.select(direction < 1, number, backwards)
        return backwards if self.operator.direction == "reverse" else number


@dataclass(frozen=True)
class CellStep:
    """What a cell can read at one `position` of the scan, for one hidden `unit` of one batch `entry`."""

    layer: LayerOperands
    gates: Array
    direction: Expr
    position: Expr
    entry: Expr
    unit: Expr

    @property
    def number(self) -> Expr:
        """How many steps of the sequence came before."""
        return self.position // self.layer.operator.passes

    def row(self, gate: Dim) -> Expr:
        return gate * self.layer.hidden + self.unit

    def before(self, slot: int, unit: Expr | None = None) -> Expr:
        """A slot's value after the step before, by default for this unit."""
        unit = self.unit if unit is None else unit
        initial = self.layer.initial(self.layer.operator.slots[slot], self.direction, self.entry, unit)
        return build.previous(self.position, initial, (self.direction, self.entry, build.const(slot), unit))

    def from_input(self, gate: Dim) -> Expr:
        time = self.layer.time_of(self.direction, self.number, self.entry)
        return self.gates[self.direction, time, self.entry, self.row(gate)]

    def from_state(self, gate: Dim, slot: int = 0, columns: Array | None = None) -> Expr:
        """A row of the recurrent weights times a slot. `columns` holds those weights transposed."""
        other = build.axis("k", self.layer.hidden)
        if columns is None:
            weight = self.layer.recurrent_weights[self.direction, self.row(gate), other]
        else:
            weight = columns[self.direction, gate, other, self.unit]
        return build.reduce(Op.ADD, [other], self.before(slot, other) * weight)

    def activate(self, which: int, x: Expr, clips: bool = True) -> Expr:
        operator = self.layer.operator
        functions = operator.activations or operator.usual_activations * operator.directions
        if clips and operator.clip is not None:
            x = build.clamp(x, -operator.clip, operator.clip)
        own = functions[which :: len(operator.usual_activations)]
        return build.select(self.direction < 1, own[0].formula(x), own[-1].formula(x))


@dataclass(frozen=True)
class Rnn(Recurrent):
    """h = tanh(W·x + R·h + bias) at each step

    Operands and outputs are those of ONNX's RNN.
    """

    gates: ClassVar[int] = 1
    usual_activations: ClassVar[tuple[Elementwise, ...]] = (TANH,)

    def cell(self, step: CellStep) -> Sequence[Expr]:
        return [step.activate(0, step.from_input(0) + step.from_state(0))]


@dataclass(frozen=True)
class Gru(Recurrent):
    """h = (1 − z)·tanh(Wₕ·x + r·(Rₕ·h + bias)) + z·h at each step, with gates z, r = σ(W·x + R·h + bias)

    Operands and outputs are those of ONNX's GRU, with rows in the order z, r, h. Unless `resets_product`,
    r multiplies h before Rₕ does. That product must wait for all of r, so each step takes two passes.
    """

    resets_product: bool = True

    gates: ClassVar[int] = 3
    usual_activations: ClassVar[tuple[Elementwise, ...]] = (SIGMOID, TANH)

    @property
    def passes(self) -> int:
        return 1 if self.resets_product else 2

    @property
    def slots(self) -> Sequence[str]:
        return ("h",) * self.passes

    def input_bias(self, layer: LayerOperands, direction: Expr, row: Expr) -> Expr:
        both = super().input_bias(layer, direction, row)
        if not self.resets_product:
            return both
        return build.select(row < 2 * layer.hidden, both, layer.bias(direction, row))

    def cell(self, step: CellStep) -> Sequence[Expr]:
        if not self.resets_product:
            return self._two_passes(step)
        update, reset = (step.activate(0, step.from_input(gate) + step.from_state(gate)) for gate in (0, 1))
        recurrent = step.from_state(2) + step.layer.bias(step.direction, step.row(5))
        candidate = step.activate(1, step.from_input(2) + reset * recurrent)
        return [(1 - update) * candidate + update * step.before(0)]

    def _two_passes(self, step: CellStep) -> Sequence[Expr]:
        """The first pass leaves r·h in slot 0 and h in slot 1. The second puts the new h in both."""
        weights, hidden = step.layer.recurrent_weights, step.layer.hidden
        columns = compute(
            "columns",
            (self.directions, self.gates, hidden, hidden),
            lambda direction, gate, other, unit: weights[direction, gate * hidden + unit, other],
        )
        own_gate, old = 1 + step.position % 2, step.before(1)
        total = step.from_input(own_gate) + step.from_state(own_gate, 0, columns)
        update = step.activate(0, step.from_input(0) + step.from_state(0, 1, columns))
        new = (1 - update) * step.activate(1, total) + update * old
        is_first = own_gate < 2
        return [build.select(is_first, step.activate(0, total) * old, new), build.select(is_first, old, new)]


@dataclass(frozen=True)
class Lstm(Recurrent):
    """c = f·c + i·g and h = o·tanh(c) at each step, with i, o, f = σ(W·x + R·h + bias) and g its tanh

    Operands and outputs are those of ONNX's LSTM, with rows in the order i, o, f, g. If `coupled`, f is
    1 − i. `cell_clip` bounds c.
    """

    coupled: bool = False
    cell_clip: float | None = None

    gates: ClassVar[int] = 4
    usual_activations: ClassVar[tuple[Elementwise, ...]] = (SIGMOID, TANH, TANH)
    states: ClassVar[tuple[str, ...]] = ("h", "c")
    optional: ClassVar[tuple[str, ...]] = (*Recurrent.optional, "initial_c", "peepholes")

    def cell(self, step: CellStep) -> Sequence[Expr]:
        def gate(number: int, memory: Expr) -> Expr:
            total = step.from_input(number) + step.from_state(number)
            if "peepholes" in self.given:
                total = total + step.layer.optional["peepholes"][step.direction, step.row(number)] * memory
            return step.activate(0, total)

        old = step.before(1)
        admit = gate(0, old)
        keep = 1 - admit if self.coupled else gate(2, old)
        new = keep * old + admit * step.activate(1, step.from_input(3) + step.from_state(3))
        if self.cell_clip is not None:
            new = build.clamp(new, -self.cell_clip, self.cell_clip)
        return [gate(1, new) * step.activate(2, new, clips=False), new]
