"""Recurrent layers. Each gives its result, and then its states after the last step.

Quantized ones compute in float32 between their quantized tensors.
"""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.errors import UnsupportedError
from ynncore.graph.node import Node, Value, scalar
from ynncore.ir.expr import Op
from ynncore.ops.control.building import Iteration, loop
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.movement.indexing import Copy, Gather
from ynncore.ops.movement.layout import Broadcast, Concatenate, Reshape
from ynncore.ops.movement.shaping import ExpandDims, Squeeze, move_axis, slice_axis
from ynncore.ops.pointwise.elementwise import Clamp, Elementwise, Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.products.linear import Dense
from ynncore.ops.quantized.convert import Dequantize, Quantize
from ynncore.ops.sequences.recurrent import SIGMOID, TANH, Direction, Lstm, Recurrent, Rnn
from ynncore.ops.statistics.normalization import LayerNorm
from ynnviz.formats.tflite.call import CLAMPS, OperatorArguments, converts

_ACTIVATIONS: dict[int, Elementwise] = {**CLAMPS, 4: TANH}
# Where an LSTM's operands lie after its first weight. Each group has the gates input, forget, cell, output.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _PEEPHOLES, _BIASES, _PROJECTION = 0, 4, 8, 11, 15
_NORMS = 20
add, multiply = Math(Op.ADD), Math(Op.MUL)


@converts("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", raw=True, states=(18, 19))
def lstm(call: OperatorArguments) -> Sequence[Value]:
    if call.from_(_NORMS):
        return _as_declared(call, _lstm_by_steps(call, 1, 18, "forward", is_normalized=True))
    return _as_declared(call, _lstm(call, 1, 18, "forward"))


@converts("BIDIRECTIONAL_SEQUENCE_LSTM", raw=True, states=(35, 36, 37, 38))
def bidirectional_lstm(call: OperatorArguments) -> Sequence[Value]:
    if call.from_(39):
        raise UnsupportedError("an LSTM with an auxiliary input is not supported.")
    (ahead, *first), (back, *second) = _lstm(call, 1, 35, "forward"), _lstm(call, 18, 37, "reverse")
    results = [Concatenate(-1)(ahead, back)] if call.option("MergeOutputs") else [ahead, back]
    return _as_declared(call, [*results, *first, *second])


@converts("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", raw=True, states=(4,))
def rnn(call: OperatorArguments) -> Sequence[Value]:
    weights, recurrent, bias = (_real(call, position) for position in (1, 2, 3))
    layer = Rnn(
        batch_first=_is_batch_first(call), activations=(_activation(call),), given=("bias", "initial_h")
    )
    return _as_declared(call, _run(call, layer, [weights, recurrent, _padded(bias)], [4], []))


@converts("SVDF", raw=True, states=(4,))
def svdf(call: OperatorArguments) -> Sequence[Value]:
    """Each filter remembers its last results and weighs them by age. A unit sums `rank` filters."""
    x, by_feature, by_time, state = (_real(call, position) for position in (0, 1, 2, 4))
    filters, length = by_time.shape
    older = slice_axis(Reshape((x.shape[0], filters, length))(state), 2, 1, length - 1)
    memory = Concatenate(2)(older, ExpandDims((2,))(Dense()(x, by_feature)))
    by_unit = Reshape((x.shape[0], filters // call.option("Rank"), -1))(multiply(memory, by_time))
    y = Reduction(Op.ADD, (2,))(by_unit)
    if call.is_given(3):
        y = add(y, _real(call, 3))
    return _as_declared(call, [_activation(call)(y), Reshape(state.shape)(memory)])


def _lstm(call: OperatorArguments, first: int, states: int, direction: Direction) -> list[Value]:
    if call.is_given(first + _PROJECTION) or call.option("DiagonalRecurrentTensors"):
        return _lstm_by_steps(call, first, states, direction, is_normalized=False)

    def gates(start: int, offsets: Sequence[int]) -> Value:
        """In our order. Without weights, the input gate is 1 − σ(z) of the forget gate, which is σ(−z)."""
        has_input_gate = call.is_given(first + start)
        input_gate = (
            _real(call, first + start) if has_input_gate else Math(Op.NEG)(_real(call, first + start + 1))
        )
        return Concatenate(0)(input_gate, *(_real(call, first + start + offset) for offset in offsets))

    weights = [gates(start, (3, 1, 2)) for start in (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS)]
    weights.append(_padded(gates(_BIASES, (3, 1, 2))))
    peepholes = [gates(_PEEPHOLES, (2, 1))] if call.is_given(first + _PEEPHOLES + 1) else []
    activation = _activation(call)
    layer = Lstm(
        direction,
        _is_batch_first(call),
        (SIGMOID, activation, activation),
        given=("bias", "initial_h", "initial_c", *(["peepholes"] if peepholes else [])),
        cell_clip=call.option("CellClip") or None,
    )
    return _run(call, layer, weights, [states, states + 1], peepholes)


def _lstm_by_steps(
    call: OperatorArguments, first: int, states: int, direction: Direction, is_normalized: bool
) -> list[Value]:
    """The forms that `Lstm` lacks, as a loop over one step."""
    given = {place: _real(call, place) for place in range(len(call.stored)) if call.is_given(place)}
    activation = _activation(call)

    def clipped(x: Value, option: str) -> Value:
        bound = call.option(option)
        return Clamp(-bound, bound)(x) if bound > 0 else x

    def gate(number: int, x: Value, h: Value, c: Value) -> Value:
        recurrent = given[first + _RECURRENT_WEIGHTS + number]
        from_h = multiply(h, recurrent) if recurrent.rank == 1 else Dense()(h, recurrent)
        z = add(Dense()(x, given[first + _INPUT_WEIGHTS + number]), from_h)
        if number != 2 and (peephole := given.get(first + _PEEPHOLES + min(number, 2))):  # The cell has none.
            z = add(z, multiply(c, peephole))
        if is_normalized:
            z = multiply(LayerNorm(epsilon=1e-8)(z), given[_NORMS + number])
        return (activation if number == 2 else SIGMOID)(add(z, given[first + _BIASES + number]))

    def step(x: Value, h: Value, c: Value) -> list[Value]:
        forget = gate(1, x, h, c)
        admit = gate(0, x, h, c) if first in given else Math(Op.SUB)(scalar(1, forget.dtype), forget)
        c = clipped(add(multiply(forget, c), multiply(admit, gate(2, x, h, c))), "CellClip")
        h = multiply(gate(3, x, h, c), activation(c))
        if projection := [given[first + _PROJECTION + i] for i in (0, 1) if first + _PROJECTION + i in given]:
            h = clipped(Dense()(h, *projection), "ProjClip")
        return [h, c]

    x, initial = given[0], [given[states], given[states + 1]]
    if x.rank == 2:
        h, c = step(x, *initial)
        return [Copy()(h), h, c]
    time_axis = 1 if _is_batch_first(call) else 0

    def in_running_order(sequence: Value) -> Value:
        steps = sequence.shape[time_axis]
        return slice_axis(sequence, time_axis, steps - 1, steps, -1) if direction == "reverse" else sequence

    def iterate(sizes: DataSizes, number: Value, state: Sequence[Value]) -> Iteration:
        after = step(Gather(time_axis)(x, number), *state)
        return Iteration(None, after, after[:1])

    x = in_running_order(x)
    h, c, every_h = loop(
        x.shape[time_axis], None, initial, iterate, {x, *given.values()}, call.data_sizes
    ).outputs
    return [in_running_order(move_axis(every_h, 0, time_axis)), h, c]


def _run(
    call: OperatorArguments, layer: Recurrent, weights: list[Value], states: list[int], others: list[Value]
) -> list[Value]:
    """The layer on operands that lack its axis of directions, and for a single step that of time."""
    x, time_axis = _real(call, 0), 1 if layer.batch_first else 0
    is_one_step = x.rank == 2
    if is_one_step:
        x = ExpandDims((time_axis,))(x)
    batch, hidden = x.shape[1 - time_axis], weights[1].shape[-1]
    initial = [ExpandDims((time_axis,))(Reshape((batch, hidden))(_real(call, place))) for place in states]
    one_direction = ExpandDims((0,))
    y, *last = Node(layer, (x, *map(one_direction, weights), *initial, *map(one_direction, others))).outputs
    y = Squeeze((time_axis, time_axis + 1) if is_one_step else (time_axis + 1,))(y)
    return [y, *(Reshape(call.raw(place).shape)(state) for place, state in zip(states, last, strict=True))]


def _is_batch_first(call: OperatorArguments) -> bool:
    return "SEQUENCE" in call.kind and not call.option("TimeMajor")


def _activation(call: OperatorArguments) -> Elementwise:
    if (code := call.option("FusedActivationFunction")) not in _ACTIVATIONS:
        raise UnsupportedError(f"activation {code} is not supported.")
    return _ACTIVATIONS[code]


def _padded(bias: Value) -> Value:
    """Our layers add a second bias to the recurrent product."""
    return Concatenate(0)(bias, Broadcast(bias.shape)(scalar(0, bias.dtype)))


def _real(call: OperatorArguments, position: int) -> Value:
    value = call.raw(position)
    return value if value.type.quantization is None else Dequantize()(value)


def _as_declared(call: OperatorArguments, results: Sequence[Value]) -> list[Value]:
    return [
        y if declared.quantization is None else Quantize(declared.quantization, declared.dtype)(y)
        for y, declared in zip(results, call.declared, strict=True)
    ]
