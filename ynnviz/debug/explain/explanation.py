"""Why one element has its value."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynncore.passes.stored_weights import unpacking
from ynnviz.debug.explain import derivation
from ynnviz.debug.explain.cells import Cells, Field, cells_read, receptive_field
from ynnviz.debug.explain.derivation import Derivation, DerivationStep, cell_text, number_text
from ynnviz.debug.explain.probe import Probe
from ynnviz.debug.run.run import Run
from ynnviz.debug.run.storage import Encoding


class Explanation:
    """`value` is the element as stored, and `steps` lead to it from the cells in `operands`."""

    def __init__(self, run: Run, tensor: Value, index: Any) -> None:
        self.run, self.tensor, self.name = run, tensor, run.graph.value_names[tensor]
        self.index = _checked(index, run[tensor].shape, self.name)
        self.steps: tuple[DerivationStep, ...] = ()
        self._probe: Probe | None = None
        self.value: Any = run[tensor][self.index]
        if (node := tensor.producer) is None:
            return
        self._probe = Probe(run, node)
        derived = Derivation(self._probe, tensor, self.index)
        self.steps, self.value = tuple(derived.steps), derived.value

    @cached_property
    def operands(self) -> dict[str, Cells]:
        """The cells that were read in each of the operator's operands."""
        return {} if self._probe is None else cells_read(self._probe, self.tensor, self.index)

    @cached_property
    def receptive_field(self) -> dict[str, Field]:
        """For each input of the graph, the positions on each axis that can reach the element."""
        fields = receptive_field(self.run, self.tensor, self.index)
        return {name: fields[value] for name, value in self.run.graph.inputs.items() if value in fields}

    def follow(self, operand: str | None = None, index: int | Sequence[int] | None = None) -> Self:
        """The explanation of an operand's cell: by default, the one that weighs most in the first operand."""
        if not self.operands:
            raise ArgumentError(
                f"{cell_text(self.name, self.index)} reads no tensor, so the trail ends here."
            )
        operand = next(iter(self.computed_operands or self.operands)) if operand is None else operand
        if operand not in self.operands:
            raise ArgumentError(f"the operands are {', '.join(map(repr, self.operands))}, not {operand!r}.")
        return type(self)(
            self.run, self.run.names[operand], self.weightiest(operand) if index is None else index
        )

    @property
    def computed_operands(self) -> dict[str, Cells]:
        """The operands that are not weights."""
        return {name: c for name, c in self.operands.items() if not unpacking(self.run.names[name])}

    def weightiest(self, name: str) -> Any:
        """The index of the operand's cell in the largest term."""
        terms = [
            (term.weight, factor.index)
            for step in self.steps
            for term in step.terms
            for factor in term.factors
            if factor.name == name and factor.index is not None
        ]
        cells = self.operands[name]
        if not len(cells.values):
            raise ArgumentError(f"only padding of '{name}' was read, so the trail ends here.")
        terms = terms or list(zip(np.abs(cells.values.astype(float)), map(tuple, cells.indices), strict=True))
        return terms[int(np.argmax([weight for weight, _ in terms]))][1]

    def _noted(self, note: str) -> DerivationStep | None:
        return next((step for step in reversed(self.steps) if note in step.note.split(", ")), None)

    @property
    def accumulator(self) -> int | None:
        """A quantized product's int32 sum, with its zero points and its bias."""
        step = self._noted(derivation.ACCUMULATOR)
        return None if step is None else int(step.value)

    @property
    def multiplier(self) -> float | None:
        """What takes the accumulator to the units of the result."""
        step = self._noted(derivation.MULTIPLIER)
        return None if step is None else float(step.operands[-1].value)

    @property
    def before_rounding(self) -> float | None:
        step = self._noted(derivation.BEFORE_ROUNDING)
        return None if step is None else float(step.value)

    @property
    def saturated(self) -> bool:
        """Whether the value before rounding lay outside the result's range. A ReLU's cut does not count."""
        return self._noted(derivation.SATURATED) is not None

    @property
    def parameters(self) -> dict[str, tuple[float, int]]:
        """The scale and the zero point of each quantized operand and of the result, at the cells in use."""
        places: dict[str, Data] = {name: c.indices[0] for name, c in self.operands.items() if len(c.indices)}
        found = {}
        for name, index in (places | {self.name: np.array(self.index, int)}).items():
            value = self.run.names[name]
            storage, shape = Encoding.of(self.run.graph, value), self.run.shape(value)
            if storage.quantization is not None:
                scale, zero = (
                    np.broadcast_to(part, shape)[tuple(index)] for part in storage.parameters(shape)
                )
                found[name] = float(scale), int(zero)
        return found

    def __repr__(self) -> str:
        lines = [f"{cell_text(self.name, self.index)} = {number_text(self.value)}", *map(repr, self.steps)]
        return "\n  ".join(lines)


def _checked(index: Any, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    is_list = isinstance(index, tuple | list) or (isinstance(index, np.ndarray) and index.ndim == 1)
    positions = tuple(index) if is_list else (index,)
    if not all(isinstance(position, Integral) and not isinstance(position, bool) for position in positions):
        raise ArgumentError(
            f"an element's index must be integers, such as {(0,) * len(shape)}, not {index!r}."
        )
    whole = tuple(map(int, positions))
    if len(whole) != len(shape) or any(not -n <= i < n for i, n in zip(whole, shape, strict=True)):
        raise ShapeError(f"'{name}' has shape {shape}, so it has no element {whole}.")
    return tuple(position % extent for position, extent in zip(whole, shape, strict=True))
