"""A graph flattened to stages, with whatever depends only on constants folded."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ynncore.errors import RunError
from ynncore.evaluate.arrays import evaluate_stage
from ynncore.graph.graph import Graph, Names
from ynncore.graph.instantiate import instantiate
from ynncore.graph.node import Node, Value
from ynncore.graph.spill import spill_with
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Read, Symbol, Var
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Constant, Stage, compute
from ynncore.ir.traverse import reads_in, resolve, rewrite, substitute
from ynncore.ir.write import Write
from ynncore.ordering import topological
from ynncore.stages.proving import prove_indices

_DATA_DEPENDENT_SIZE = 16
_SMALL = 4096
"""Elements up to which a constant is folded even if that makes it larger."""


@dataclass(frozen=True, eq=False)
class Program:
    """`stages` lists producers first. Each has a distinct name: its node's, or "node.part".

    `sizes` has the value that each symbol is planned for, and `arrays` what holds each tensor.
    """

    graph: Graph
    inputs: dict[str, Array]
    outputs: dict[str, Stage]
    stages: tuple[Stage, ...]
    owners: dict[Stage, Node]
    folded: dict[Array, Constant]
    sizes: dict[str, int]
    arrays: dict[Value, Array]

    @cached_property
    def exposed(self) -> dict[Array, str]:
        """The stages that are seen from outside the kernels, so are whole and row-major, and why."""
        reasons: dict[Array, str] = {}
        for stage in self.stages:
            if isinstance(stage, Opaque):
                reasons |= {
                    s: f"'{s.name}' is given to a Python function"
                    for s in stage.sources
                    if isinstance(s, Stage)
                }
                reasons[stage] = f"'{stage.name}' is computed by a Python function"
            if isinstance(stage, Write):
                reasons[stage.base] = f"'{stage.base.name}' is written into"
                reasons[stage] = f"'{stage.name}' writes into part of a buffer"
        return reasons | {stage: f"'{stage.name}' is also an output" for stage in self.outputs.values()}

    def typical(self, size: Dim) -> int:
        """A size as a number of 1 or more, for estimating costs."""
        if isinstance(size, Expr) and size.reads:
            return _DATA_DEPENDENT_SIZE
        if isinstance(size, Expr):
            halfway = {v: build.const(self.typical(v.size) // 2) for v in size.free if isinstance(v, Var)}
            size = resolve(substitute(size, halfway), self.sizes)
        return max(size, 1)


def flatten(graph: Graph, authored_names: dict[Node, str], sizes: dict[str, int]) -> Program:
    inputs = {name: Array(name, value.dtype, value.shape) for name, value in graph.inputs.items()}
    arrays: dict[Value, Array] = {graph.inputs[name]: array for name, array in inputs.items()}
    for value in graph.values:
        if value.data is not None:
            arrays[value] = Constant.of(graph.value_names[value], value.data)
    names: Names[Array] = Names()
    for name, array in inputs.items():
        names.assign(array, name)
    owners: dict[Stage, Node] = {}
    folded: dict[Array, Constant] = {}
    for node in graph.nodes:
        results = instantiate(node, [arrays[value] for value in node.inputs])
        arrays.update(zip(node.outputs, results, strict=True))
        title = authored_names.get(node) or node.name or authored_names.get(node.authored[0], "stage")
        for stage in topological(
            results, lambda a: a.sources if isinstance(a, Stage) and a not in owners else ()
        ):
            if isinstance(stage, Stage) and stage not in owners:
                owners[stage] = node
                vars(stage)["name"] = names.assign(
                    stage, title if stage in results else f"{title}.{stage.name}"
                )
                _fold(stage, folded, graph.describe(node))
                if isinstance(stage, Write) and stage not in folded:
                    folded.pop(stage.base, None)  # each run writes into a fresh copy
    outputs: dict[str, Stage] = {}
    written: set[Array] = set()
    for name, value in graph.outputs.items():
        array = arrays[value]
        if not isinstance(array, Stage) or array in written or array in folded:
            array = _copy(array, f"{name}.copy")
            vars(array)["name"] = names.assign(array, array.name)
        written.add(array)
        outputs[name] = array
    # What binds a size comes before all that uses it, even stages that read nothing of it.
    first = [stage for stage in owners if _waits_for_run(stage)]
    needed = topological([*first, *outputs.values()], lambda a: _live_sources(a, folded))
    return Program(graph, inputs, outputs, tuple(needed), owners, folded, sizes, arrays)


def _waits_for_run(stage: Stage) -> bool:
    return isinstance(stage, Opaque) and not stage.call.is_foldable


def _live_sources(stage: Stage, folded: dict[Array, Constant]) -> list[Stage]:
    return [source for source in stage.sources if isinstance(source, Stage) and source not in folded]


def _copy(array: Array, name: str) -> Stage:
    return compute(name, array.shape, lambda *indices: array.stored(indices))


def _fold(stage: Stage, folded: dict[Array, Constant], owner: str) -> None:
    """Evaluate a constant stage, unless that would undo a broadcast or the packing of narrow weights."""
    sources = [folded.get(source, source) for source in stage.sources]
    constants = [source for source in sources if isinstance(source, Constant)]
    if len(constants) < len(sources) or any(isinstance(size, Expr) for size in stage.shape):
        return
    if _waits_for_run(stage) or any(isinstance(variable, Symbol) for variable in stage.body.free):
        return
    shape = [resolve(size, {}) for size in stage.shape]
    count = math.prod(shape)
    is_formula = not isinstance(stage, Opaque | Write)
    if count > _SMALL and is_formula and all(map(_is_one_number, constants)):
        if isinstance(body := with_constants(stage.body, folded), Const):
            number = np.array(body.value, stage.dtype.numpy)
            folded[stage] = Constant.of(stage.name, np.broadcast_to(number, shape))
        return
    varied = (constant for constant in constants if not _is_one_number(constant))
    largest = max(varied, key=lambda constant: constant.data.size, default=None)
    unpacks = (
        largest is not None and largest.dtype.bits < 8 <= stage.dtype.bits and count == largest.data.size
    )
    if count > _SMALL and (largest is None or count > 4 * largest.data.size or unpacks):
        return
    try:
        data = evaluate_stage(stage, {s: c.data for s, c in zip(stage.sources, constants, strict=True)}, {})
    except RunError as error:
        raise RunError(f"{owner}: {error}") from None
    data = spill_with(data, (constant.data for constant in constants))
    folded[stage] = Constant(stage.name, stage.dtype, stage.shape, data)


def _is_one_number(constant: Constant) -> bool:
    """Whether it has one element, or is a large broadcast of one, which takes no memory."""
    return constant.data.size == 1 or (constant.data.size > _SMALL and not any(constant.data.strides))


def with_constants(body: Expr, folded: dict[Array, Constant]) -> Expr:
    """`body` reading folded stages as constants, and single numbers as literals."""

    def replace(expr: Expr) -> Expr:
        if isinstance(expr, Read) and isinstance(source := folded.get(expr.source, expr.source), Constant):
            if _is_one_number(source) and not any(index.reads for index in expr.indices):
                return build.const(source.data.item(0), source.dtype)
            return Read(source, expr.indices)
        return expr

    known = any(read.source in folded or isinstance(read.source, Constant) for read in reads_in(body))
    return prove_indices(rewrite(body, replace)) if known else body
