"""Attention and recurrent layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self, get_args

import numpy as np

from ynncore.counts import is_whole
from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.node import Value, constant
from ynncore.graph.operator import Operator
from ynncore.ir.expr import Dim
from ynncore.ir.types import DType
from ynncore.ops.common.axes import require_broadcasts_to
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Broadcast, Concatenate, Reshape, Transpose
from ynncore.ops.movement.shaping import FuseDims, SplitDim
from ynncore.ops.sequences.recurrent import Direction, Gru, Lstm, Recurrent
from ynncore.ops.transformer.attention import Attention
from ynnviz.api.common.arguments import choice, flag, integer, number, reported
from ynnviz.api.tensor.operands import Operand, TensorBase, apply, as_floats, as_value, real_type
from ynnviz.api.tensor.weights import seeded_bias, seeded_filter

_PYTORCH_GATES = {Lstm: (0, 3, 1, 2), Gru: (1, 0, 2)}
"""For each of an operator's gates in turn, its place in PyTorch's weights."""
_RECURRENT_GAIN = 0.5


def _moved(operator: Operator, *inputs: Value) -> Value:
    return apply(operator, inputs, None, in_range=True)[0]


class Sequences(TensorBase):
    __slots__ = ()

    @reported
    def attention(
        self,
        keys: Operand,
        values: Operand,
        mask: Operand | None = None,
        *,
        heads: int | None = None,
        causal: bool = False,
        scale: float | None = None,
        name: str | None = None,
    ) -> Self:
        """softmax(scale·x @ keys.mT + mask) @ values, as PyTorch's `scaled_dot_product_attention`.

        All three are [batch, heads, sequence, depth], or lack the first one or two of those axes. With
        `heads`, they and the result are [batch, sequence, heads·depth], and batch is optional. Keys and
        values may have fewer heads, which neighbouring queries then share.

        The mask is added, or if it is bool says which keys a query sees. One that sees none gives zeros. With
        `causal`, query i sees keys 0 to i. The scale defaults to 1/√depth.

        >>> tokens = yv.input("tokens", ("N", "T", 64))
        >>> q, k, v = (tokens.dense(64, name=name) for name in "qkv")
        >>> q.attention(k, v, heads=4, causal=True).shape
        (N, T, 64)
        """
        queries = as_floats(self.value)
        dtype = real_type(queries)
        operands = [
            queries,
            as_value(keys, "keys", dtype, "keys"),
            as_value(values, "values", dtype, "values"),
        ]
        ranks = (2, 3, 4) if heads is None else (2, 3)
        if self.ndim not in ranks or any(x.rank != self.ndim for x in operands):
            shown = ", ".join(map(str, operands))
            raise ShapeError(f"{shown} must have one number of axes, from 2 to {ranks[-1]}.")
        if heads is not None:
            operands = _split_heads(operands, integer(heads, "heads", 1))
        missing = (1,) * (4 - operands[0].rank)
        q, k, v = (_moved(Reshape((*missing, *x.shape)), x) if missing else x for x in operands)
        masks = [] if mask is None else [_mask(mask, k.shape[2])]
        operator = Attention(
            None if scale is None else number(scale, "scale"),
            ahead=0 if flag(causal, "causal") else None,
            masked=bool(masks),
        )
        (y,) = apply(operator, (q, k, v, *masks), name)
        if missing:
            y = _moved(Reshape(y.shape[len(missing) :]), y)
        return type(self)(y if heads is None else _moved(FuseDims(-2), _heads_and_sequence_swapped(y)))

    @reported
    def lstm(
        self,
        hidden: int | Sequence[Operand],
        *,
        direction: Direction = "forward",
        lengths: Operand | None = None,
        initial: Sequence[Operand] | None = None,
        return_state: bool = False,
        seed: int = 0,
        name: str | None = None,
    ) -> Any:
        """A long short-term memory, from [batch, steps, features] to [batch, steps, directions·hidden].

        Give the hidden size for seeded weights, or a list of weights as PyTorch's layer has them in
        `parameters()`: for each direction the input's, the state's, and optionally their two biases.
        `direction` is "forward", "reverse" or "bidirectional". Beyond an entry's `lengths`, it gives zeros.

        The state is a pair (h, c), each [batch, directions·hidden]. It starts from `initial`, or from zeros.
        With `return_state`, the result is (outputs, last h, last c).

        >>> yv.input("x", ("N", "T", 8)).lstm(16, direction="bidirectional").shape
        (N, T, 32)
        """
        if initial is not None and not (isinstance(initial, tuple | list) and len(initial) == 2):
            raise ArgumentError("initial must be a pair: the hidden state h, and the cell state c.")
        results = self._recur(Lstm, hidden, direction, lengths, initial or (), return_state, seed, name)
        return results if return_state else results[0]

    @reported
    def gru(
        self,
        hidden: int | Sequence[Operand],
        *,
        direction: Direction = "forward",
        lengths: Operand | None = None,
        initial: Operand | None = None,
        return_state: bool = False,
        seed: int = 0,
        name: str | None = None,
    ) -> Any:
        """A gated recurrent unit. It is used as `lstm` is, but its state is h alone.

        >>> outputs, last = yv.input("x", ("N", "T", 8)).gru(16, return_state=True)
        >>> outputs.shape, last.shape
        ((N, T, 16), (N, 16))
        """
        states = () if initial is None else (initial,)
        results = self._recur(Gru, hidden, direction, lengths, states, return_state, seed, name)
        return results if return_state else results[0]

    def _recur(
        self,
        kind: type[Lstm] | type[Gru],
        hidden: int | Sequence[Operand],
        direction: Direction,
        lengths: Operand | None,
        initial: Sequence[Operand],
        return_state: bool,
        seed: int,
        name: str | None,
    ) -> tuple[Self, ...]:
        x = as_floats(self.value)
        if x.rank != 3:
            raise ShapeError(f"input {x} must have 3 axes: batch, steps and features.")
        flag(return_state, "return_state")
        plain = kind(choice(direction, "direction", get_args(Direction)), batch_first=True)
        if isinstance(hidden, tuple | list):
            first, second, *biases = _given_weights(plain, _PYTORCH_GATES[kind], hidden, real_type(x))
        elif is_whole(hidden):
            layer = (plain.label, plain.direction, name, integer(seed, "seed"))
            first, second, *biases = _seeded_weights(plain, x, integer(hidden, "hidden", 1), layer)
        else:
            raise ArgumentError(f"give a hidden size or a list of weights, not {type(hidden).__name__}.")
        optional = dict(zip(["bias"], biases, strict=False))
        if lengths is not None:
            optional["lengths"] = as_value(lengths, "lengths", name="lengths")
        for state, given in zip(plain.states, initial, strict=False):
            role = f"initial_{state}"
            value = as_value(given, role, real_type(x), role)
            if value.rank != 2:
                raise ShapeError(f"the initial {state}, {value}, must be [batch, directions·hidden].")
            optional[role] = _moved(SplitDim(1, (plain.directions, second.shape[-1])), value)
        operator = kind(plain.direction, batch_first=True, given=tuple(optional))
        results = apply(operator, (x, first, second, *optional.values()), name)
        return tuple(type(self)(_moved(FuseDims(-2), result)) for result in results)


def _heads_and_sequence_swapped(x: Value) -> Value:
    return _moved(Transpose((*range(x.rank - 3), x.rank - 2, x.rank - 3, x.rank - 1)), x)


def _split_heads(operands: Sequence[Value], heads: int) -> list[Value]:
    """The keys' heads are as deep as the queries', and the values have as many as the keys."""
    widths = [x.shape[-1] for x in operands]
    if not all(isinstance(width, int) and width for width in widths):
        raise ShapeError(f"splitting into heads needs fixed, nonzero widths, not {widths}.")
    queries, keys, values = widths
    shared = keys * heads // queries
    if queries % heads or shared == 0 or keys * heads % queries or values % shared:
        raise ShapeError(f"queries, keys and values of widths {widths} do not split into {heads} heads.")
    split = (_moved(SplitDim(-1, (n, -1)), x) for x, n in zip(operands, (heads, shared, shared), strict=True))
    return list(map(_heads_and_sequence_swapped, split))


def _mask(given: Operand, keys: Dim) -> Value:
    """The operator would pad a mask that is too short, as ONNX does. Here it broadcasts, or is refused."""
    mask = as_value(given, "mask", name="mask")
    if real_type(mask).is_integer:
        raise DTypeError(f"the mask must hold bools or floats, not {mask}. Compare it with 0 first.")
    require_broadcasts_to(mask.shape[-1:], (keys,), "the mask's last axis")
    if mask.shape[-1:] != (keys,):
        mask = _moved(Broadcast((keys,)), mask)
    return mask


def _seeded_weights(operator: Recurrent, x: Value, hidden: int, layer: object) -> list[Value]:
    features, dtype = x.shape[-1], real_type(x)
    if not isinstance(features, int):
        raise ShapeError(f"seeded weights need a fixed number of features, but the input is {x}.")
    leading = (operator.directions, operator.gates * hidden)
    # A filter's gain is for all of one leading entry, which here is a direction with all of its rows.
    gain = math.sqrt(leading[1])
    bias = seeded_bias(x, layer, 2 * math.prod(leading), dtype).data
    assert bias is not None
    return [
        seeded_filter(x, layer, (*leading, features), dtype, gain),
        seeded_filter(x, (layer, "state"), (*leading, hidden), dtype, _RECURRENT_GAIN * gain),
        constant(bias.reshape(operator.directions, -1), "bias"),
    ]


def _given_weights(
    operator: Recurrent, gate_order: Sequence[int], given: Sequence[Operand], dtype: DType
) -> list[Value]:
    """PyTorch's weights as the operator's: for the input, for the state, and perhaps the bias."""
    directions = operator.directions
    count = len(given) // directions
    if count not in (2, 4) or len(given) % directions:
        raise ArgumentError(
            f"{directions} direction(s) take {2 * directions} weights, or {4 * directions} with the biases, "
            f"not {len(given)}."
        )
    values = [as_value(each, "weights", dtype, "weights") for each in given]
    hidden = values[1].shape[-1] if values[1].rank == 2 else None
    if not isinstance(hidden, int):
        raise ShapeError(f"the state's weights {values[1]} must be a matrix of a fixed size.")
    rows = operator.gates * hidden
    for position, value in enumerate(values):
        wanted = ((rows, *values[0].shape[-1:]), (rows, hidden), (rows,), (rows,))[position % count]
        if value.shape != wanted:
            raise ShapeError(f"entry {position} of the weights is {value}, but must have the shape {wanted}.")
    reordered = np.arange(rows).reshape(operator.gates, hidden)[list(gate_order)].ravel()

    def stacked(parts: Sequence[Value], name: str) -> Value:
        shape = (directions, len(parts) // directions * rows, *parts[0].shape[1:])
        plain = [part.data for part in parts if part.data is not None and part.type.quantization is None]
        if len(plain) == len(parts):
            whole = np.concatenate([data[reordered] for data in plain])
            return constant(whole.reshape(directions, -1, *whole.shape[1:]), name)
        moved = (_moved(Gather(), part, constant(reordered)) for part in parts)
        return _moved(Reshape(shape), _moved(Concatenate(0), *moved))

    biases = [value for position, value in enumerate(values) if position % count >= 2]
    matrices = [stacked(values[0::count], "weights"), stacked(values[1::count], "recurrent_weights")]
    return [*matrices, stacked(biases, "bias")] if biases else matrices
