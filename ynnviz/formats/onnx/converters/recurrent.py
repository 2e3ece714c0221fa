"""LSTM, GRU and RNN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any, get_args

from ynncore.errors import UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.ir import build
from ynncore.ops.pointwise import activations
from ynncore.ops.pointwise.elementwise import Clamp, Elementwise
from ynncore.ops.sequences.recurrent import SIGMOID, TANH, Direction, Gru, Lstm, Recurrent, Rnn
from ynncore.text import quoted
from ynnviz.formats.onnx.call import NodeArguments, converts, outputs

OPERAND_NAMES = {
    "bias": "B",
    "lengths": "sequence_lens",
    "initial_h": "initial_h",
    "initial_c": "initial_c",
    "peepholes": "P",
}
"""Each optional operand's name in ONNX, in ONNX's order."""

_ACTIVATIONS: dict[str, tuple[Callable[..., Elementwise], *tuple[float, ...]]] = {
    "Sigmoid": (lambda: SIGMOID,),
    "Tanh": (lambda: TANH,),
    "Relu": (lambda: Clamp(0.0),),
    "Softsign": (activations.Softsign,),
    "Softplus": (activations.Softplus,),
    "LeakyRelu": (activations.LeakyRelu, 0.01),
    "ThresholdedRelu": (activations.ThresholdedRelu, 1.0),
    "Elu": (activations.Elu, 1.0),
    "Affine": (lambda alpha, beta: activations.Polynomial((beta, alpha)), 1.0, 0.0),
    "ScaledTanh": (activations.ScaledTanh, 1.0, 1.0),
    "HardSigmoid": (activations.HardSigmoid, 0.2, 0.5),
}
"""Each activation, and the defaults of the alpha and beta that it takes."""


def _activations(call: NodeArguments, kind: type[Recurrent], directions: int) -> tuple[Elementwise, ...]:
    """Only the activations that take an alpha or a beta use one up. The usual ones are left unsaid."""
    supplies = [iter(call.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")]
    in_any_case = {name.lower(): entry for name, entry in _ACTIVATIONS.items()}
    found = []
    # RNN's default lists two, whatever the direction.
    for given in call.attribute("activations", ())[: len(kind.usual_activations) * directions]:
        name = given.decode(errors="replace")
        if name.lower() not in in_any_case:
            raise UnsupportedError(f"the activation '{name}' is not one of {quoted(_ACTIVATIONS)}.")
        entry = in_any_case[name.lower()]
        found.append(entry[0](*map(next, supplies, entry[1:])))
    return () if tuple(found) == kind.usual_activations * directions else tuple(found)


def activation_attributes(functions: Sequence[Elementwise]) -> dict[str, list[Any]] | None:
    """The attributes that name these activations, for saving a layer. None if ONNX lacks one of them."""
    names: list[str] = []
    alphas: list[float] = []
    betas: list[float] = []
    for function in functions:
        is_affine = isinstance(function, activations.Polynomial)
        own = astuple(function)[0][::-1] if is_affine else astuple(function)
        for name, entry in _ACTIVATIONS.items():
            numbers = own[: len(entry) - 1]
            if len(numbers) == len(entry) - 1 and entry[0](*numbers) == function:
                names.append(name)
                alphas += map(float, numbers[:1])
                betas += map(float, numbers[1:])
                break
        else:
            return None
    attributes: dict[str, list[Any]] = {
        "activations": names,
        "activation_alpha": alphas,
        "activation_beta": betas,
    }
    return {name: values for name, values in attributes.items() if values}


@converts("LSTM", "GRU", "RNN")
def recurrent(call: NodeArguments) -> tuple[Value, ...]:
    kinds: dict[str, type[Recurrent]] = {"LSTM": Lstm, "GRU": Gru, "RNN": Rnn}
    kind, direction = kinds[call.kind], call.choice("direction", *get_args(Direction))
    own: dict[str, Any] = {}
    if kind is Lstm:
        own["coupled"] = bool(call.attribute("input_forget"))
    if kind is Gru:
        own["resets_product"] = bool(call.attribute("linear_before_reset"))
    operator = kind(
        direction,
        bool(call.attribute("layout")),
        _activations(call, kind, 2 if direction == "bidirectional" else 1),
        call.attribute("clip"),
        tuple(name for name in kind.optional if call.operand(OPERAND_NAMES[name]) is not None),
        **own,
    )
    results = outputs(operator, *call.inputs)
    if (hidden := call.attribute("hidden_size")) is not None:
        found = results[0].shape[-1]
        require(build.equal(found, hidden), f"hidden_size is {hidden}, but the weights are for {found}.")
    return results
