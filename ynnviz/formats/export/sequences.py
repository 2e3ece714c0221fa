"""Rules for recurrent layers, Fourier transforms and running products."""

from __future__ import annotations

from typing import Any

from ynncore.graph.node import Node
from ynncore.ir.types import DType
from ynncore.ops.sequences.recurrent import Gru, Lstm, Recurrent, Rnn
from ynncore.ops.sequences.spectra import Dft
from ynncore.ops.statistics.reductions import Cumprod
from ynnviz.formats.export.formulas import size
from ynnviz.formats.export.rules import exports
from ynnviz.formats.export.wires import Wire, apply, apply_for_results, cast, constant, transpose
from ynnviz.formats.onnx.converters.recurrent import OPERAND_NAMES, activation_attributes


@exports(Rnn, Gru, Lstm)
def _recurrent(operator: Recurrent, node: Node, *inputs: Wire) -> list[Wire] | None:
    """With the steps first and not in float64, since ONNX Runtime has no other kinds."""
    hidden, dtype = node.outputs[0].shape[-1], inputs[0].dtype
    named = activation_attributes(operator.activations)
    if not isinstance(hidden, int) or named is None or dtype is DType.F64:
        return None
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": operator.direction, **named}
    if operator.clip is not None:
        attributes["clip"] = float(operator.clip)
    if isinstance(operator, Gru):
        attributes["linear_before_reset"] = int(operator.resets_product)
    if isinstance(operator, Lstm):
        if operator.cell_clip is not None:
            return None
        attributes["input_forget"] = int(operator.coupled)

    def prepared(name: str, x: Wire) -> Wire:
        is_swapped = operator.batch_first and name in ("x", "initial_h", "initial_c")
        x = cast(x, DType.I32 if name == "lengths" else dtype.arithmetic)
        return transpose(x, (1, 0, 2)) if is_swapped else x

    names = ("x", "input weights", "recurrent weights")
    given = {name: prepared(name, x) for name, x in zip((*names, *operator.given), inputs, strict=True)}
    operands = [given.get(name) for name in (*names, *OPERAND_NAMES)][: len(names + operator.optional)]
    steps, batch = given["x"].shape[:2]
    state = (dtype.arithmetic, (operator.directions, batch, hidden))
    types = [(dtype.arithmetic, (steps, *state[1])), *(state for _ in operator.states)]
    results = apply_for_results(operator.label.upper(), operands, types, **attributes)
    if operator.batch_first:
        results = [transpose(results[0], (2, 0, 1, 3)), *(transpose(x, (1, 0, 2)) for x in results[1:])]
    return [cast(x, dtype) for x in results]


@exports(Dft)
def _dft(operator: Dft, node: Node, x: Wire) -> Wire:
    length = None if operator.length is None else size(operator.length)
    options: dict[str, Any] = {"inverse": int(operator.inverse), "onesided": int(operator.onesided)}
    wide, axis = cast(x, x.dtype.arithmetic), constant(operator.axis % x.rank)
    return cast(apply("DFT", wide, length, axis, shape=node.outputs[0].shape, **options), x.dtype)


@exports(Cumprod)
def _cumprod(operator: Cumprod, node: Node, x: Wire) -> Wire:
    options: dict[str, Any] = {"exclusive": int(operator.exclusive), "reverse": int(operator.reverse)}
    return apply("CumProd", x, constant(operator.axis), shape=x.shape, **options)
