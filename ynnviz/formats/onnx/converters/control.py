"""If, Loop, Scan and SequenceMap. What is known at load is decided there, and the rest becomes one node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from onnx import GraphProto, helper

from ynncore.errors import FormatError, ShapeError, UnsupportedError
from ynncore.graph.node import Node, Value, scalar, symbols_in
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Op
from ynncore.ir.traverse import resolve
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis, same_size
from ynncore.ops.control.building import ENDLESS, BranchRanksDiffer, Iteration, branches, loop
from ynncore.ops.dynamic.reading import Assuming
from ynncore.ops.dynamic.sizes import DataSizes
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Concatenate, Reshape, Slice, Transpose
from ynncore.ops.movement.shaping import ExpandDims
from ynncore.ops.movement.sources import size_as
from ynncore.ops.pointwise.elementwise import Math
from ynnviz.formats.onnx.call import NodeArguments, converts
from ynnviz.formats.onnx.converters.sequences import items_of
from ynnviz.formats.onnx.sequences import Collected, Growing, Listed

_MOST_UNROLLED = 1024
"""Iterations of a loop that carries a sequence, which can only run with each iteration written out."""
_LONGEST_FIXED = 2**31
"""Exporters write "no limit" as a huge number of iterations."""
_USUAL_SIZE = 128
_TRUE = scalar(True, DType.BOOL)


def _named(call: NodeArguments, node: Node, names: Sequence[str] = ()) -> list[Value]:
    """The outputs of a branch or loop, under the file's name for it."""
    outputs = Node(node.operator, node.inputs, call.name, [name or None for name in names]).outputs
    call.data_sizes.note(outputs)
    return list(outputs)


@converts("If")
def branch(call: NodeArguments) -> list[Value]:
    graphs = {True: call.attribute("then_branch"), False: call.attribute("else_branch")}
    if (known := call.scalar(call.x)) is not None:
        return call.subgraph(graphs[bool(known)], [], call.data_sizes)
    failures: dict[bool, ShapeError] = {}
    lengths: list[list[int | None]] = []

    def results(side: bool, sizes: DataSizes) -> list[Value]:
        try:
            values = call.subgraph(graphs[side], [], sizes)
        except ShapeError as error:
            failures[side] = error
            raise
        lengths.append([_fixed_length(call, value) for value in values])
        if lengths[0] != lengths[-1]:
            raise UnsupportedError("its branches must give as many tensors, and sequences of equal length.")
        return list(call.sequences.tensors(values))

    try:
        node = branches(
            call.x, partial(results, True), partial(results, False), call.visible(), call.data_sizes
        )
        if set(lengths[0]) <= {None}:
            return _named(call, node, call.output_names)
        tensors = iter(_named(call, node))
        return [
            next(tensors) if count is None else call.sequences.token(Listed(tuple(islice(tensors, count))))
            for count in lengths[0]
        ]
    except BranchRanksDiffer as error:
        side, reason = _likely_side(call, error), str(error)
    except ShapeError:
        if not failures:
            raise
        ((failed, failure),) = failures.items()
        side, reason = not failed, f"the other does not fit its inputs: {failure}"
    return _assumed(call, call.subgraph(graphs[side], [], call.data_sizes), side, reason)


def _fixed_length(call: NodeArguments, value: Value) -> int | None:
    """None for a tensor."""
    return None if call.sequences.get(value) is None else len(items_of(call, value))


def _tensors(call: NodeArguments, values: list[Value]) -> list[Value]:
    if any(call.sequences.get(value) is not None for value in values):
        raise UnsupportedError("which sequence or optional it gives must be known at load.")
    return values


def _likely_side(call: NodeArguments, error: BranchRanksDiffer) -> bool:
    """The branch whose ranks the file declares, or else the one that ordinary sizes take."""
    declared = [call.declared_rank(name) for name in call.output_names]
    fitting = [
        side
        for side, ranks in error.ranks.items()
        if all(wanted in (None, rank) for wanted, rank in zip(declared, ranks, strict=False))
    ]
    if len(fitting) == 1:
        return fitting[0]
    (condition,) = call.formulas(call.x)
    if call.data_sizes.reads_data(condition):
        raise UnsupportedError(str(error))
    return bool(resolve(condition, dict.fromkeys(symbols_in([condition]), _USUAL_SIZE)))


def _assumed(call: NodeArguments, results: list[Value], side: bool, reason: str) -> list[Value]:
    """The results of one branch, for runs that take it. Any other is refused."""
    (truth,) = call.data_sizes.bind("condition", call.formulas(call.x))
    message = f"only its {'then' if side else 'else'} branch can run, because {reason}"
    assuming = Assuming(build.equal(truth, int(side)), message)
    return [assuming(value, name=call.name) for value in _tensors(call, results)]


def _as_declared(number: Value, body: GraphProto, position: int) -> Value:
    """The iteration's number or the condition, with the axes of size 1 that the body declares for it."""
    rank = len(body.input[position].type.tensor_type.shape.dim)
    if number.data is not None:
        return replace(
            number, type=replace(number.type, shape=(1,) * rank), data=number.data.reshape((1,) * rank)
        )
    return Reshape((1,) * rank)(number) if rank else number


def _iteration(call: NodeArguments, sizes: DataSizes, number: Value, state: Sequence[Value]) -> list[Value]:
    """The body's outputs. Whenever it runs, its condition is true."""
    body = call.attribute("body")
    if len(body.input) != 2 + len(state) or len(body.output) < max(1 + len(state), 1 + call.output_count):
        raise FormatError(
            f"its body must take {2 + len(state)} inputs, and give one more output than it does."
        )
    return call.subgraph(body, [_as_declared(number, body, 0), _as_declared(_TRUE, body, 1), *state], sizes)


def _unless_true(call: NodeArguments, condition: Value | None) -> Value | None:
    return None if condition is None or call.scalar(condition) else condition


def _most_iterations(call: NodeArguments) -> Value | Dim | None:
    if (given := call.operand("M")) is None:
        return None
    (most,) = call.formulas(given)
    if call.data_sizes.reads_data(most) or (isinstance(most, Const) and most.value >= _LONGEST_FIXED):
        return given
    return build.dim(build.maximum(most, 0))


@converts("Loop")
def repeat(call: NodeArguments) -> list[Value]:
    initial = call.operands_from(2)
    carried = [place for place, value in enumerate(initial) if call.sequences.get(value) is not None]
    joins = [_join_of(call, place) for place in carried]
    if None not in joins:
        try:
            return _loop(call, initial, dict(zip(carried, filter(None, joins), strict=True)))
        except UnsupportedError:
            if not carried or not call.is_constant("M") or call.operand("M") is None:
                raise
    return _unrolled(call, initial)


def _join_of(call: NodeArguments, place: int) -> tuple[int, bool] | None:
    """If a sequence that the loop gives is only ever joined: along which axis, and whether it is new."""
    joins = set()
    for reader in call.readers(place):
        if reader is None or reader.kind != "ConcatFromSequence":
            return None
        given = {name: helper.get_attribute_value(each) for name, each in reader.attributes.items()}
        joins.add((int(given.get("axis", 0)), bool(given.get("new_axis"))))
    return joins.pop() if len(joins) == 1 else None


def _loop(call: NodeArguments, initial: list[Value], joins: dict[int, tuple[int, bool]]) -> list[Value]:
    """`joins` has the places of the state's sequences. The body may only append to those."""
    tensors = [place for place in range(len(initial)) if place not in joins]

    def iterate(sizes: DataSizes, number: Value, own: Sequence[Value]) -> Iteration:
        state = dict(zip(tensors, own, strict=True)) | {p: call.sequences.token(Growing(p)) for p in joins}
        condition, *results = _iteration(call, sizes, number, [state[place] for place in sorted(state)])
        stacked = _tensors(call, results[len(initial) :])
        appended = [_appended(call, results[place], place, *joins[place]) for place in joins]
        return Iteration(
            _unless_true(call, condition),
            _tensors(call, [results[place] for place in tensors]),
            [*appended, *stacked],
            [*(axis for axis, _ in joins.values()), *[None] * len(stacked)],
        )

    most, condition = _most_iterations(call), _unless_true(call, call.operand("cond"))
    state = [initial[place] for place in tensors]
    node = loop(most, condition, state, iterate, call.visible(), call.data_sizes)
    places = [*tensors, *joins, *range(len(initial), len(node.outputs))]
    names = dict(enumerate(call.output_names))
    results = dict(zip(places, _named(call, node, [names.get(place, "") for place in places]), strict=True))
    for place in joins:
        results[place] = call.sequences.token(Collected(items_of(call, initial[place]), results[place]))
    return [results[place] for place in sorted(results)]


def _appended(call: NodeArguments, sequence: Value, place: int, axis: int, is_stacked: bool) -> Value:
    """What one iteration adds to a sequence, as one tensor."""
    contents = call.sequences.get(sequence)
    if not isinstance(contents, Growing) or contents.position != place or not contents.items:
        raise UnsupportedError("its body may only append to a sequence.")
    parts = list(map(ExpandDims((axis,)), contents.items) if is_stacked else contents.items)
    return Concatenate(axis)(*parts) if parts[1:] else parts[0]


def _unrolled(call: NodeArguments, state: list[Value]) -> list[Value]:
    limit, condition = call.operand("M"), call.operand("cond") or _TRUE
    most = ENDLESS if limit is None else call.scalar(limit)
    collected: list[list[Value]] = []
    while most is not None and len(collected) <= _MOST_UNROLLED:
        goes_on = len(collected) < most and call.scalar(condition)
        if goes_on is None:
            break
        if not goes_on and (collected or call.output_count <= len(state)):
            columns = zip(*collected, strict=True)
            return [*state, *(Concatenate(0)(*map(ExpandDims((0,)), column)) for column in columns)]
        if not goes_on:
            break
        condition, *results = _iteration(call, call.data_sizes, scalar(len(collected), DType.I64), state)
        state = results[: len(state)]
        collected.append(_tensors(call, results[len(state) :]))
    raise UnsupportedError(
        "it carries a sequence, so it must only append to it for ConcatFromSequence, or else have "
        f"from 1 to {_MOST_UNROLLED} iterations that are known at load."
    )


@converts("SequenceMap")
def map_sequence(call: NodeArguments) -> list[Value]:
    count = len(items_of(call, call.x))
    columns = [
        (value,) * count if call.sequences.get(value) is None else items_of(call, value)
        for value in call.inputs
    ]
    if any(len(column) != count for column in columns):
        raise ShapeError(
            f"its sequences have {[len(column) for column in columns]} items, which must be equal."
        )
    rows = [call.subgraph(call.attribute("body"), row, call.data_sizes) for row in zip(*columns, strict=True)]
    return [call.sequences.token(Listed(tuple(row[i] for row in rows))) for i in range(call.output_count)]


@converts("Scan")
def scan(call: NodeArguments) -> list[Value]:
    given = call.operands_from(1 if call.opset < 9 else 0)
    split = len(given) - call.attribute("num_scan_inputs")
    if not 0 <= split < len(given):
        raise FormatError(f"it cannot scan {len(given) - split} of its {len(given)} inputs.")
    if call.opset < 9:
        return _scan_each_of_batch(call, given, split)
    node = _scan(call, given[:split], given[split:], call.visible(), call.data_sizes)
    count = len(node.outputs) - split
    axes = call.attribute("scan_output_axes", (0,) * count)
    backwards = call.attribute("scan_output_directions", (0,) * count)
    is_final = not any(axes) and not any(backwards)
    results = _named(call, node, call.output_names if is_final else call.output_names[:split])
    placed = (_placed(*each) for each in zip(results[split:], axes, backwards, strict=True))
    return [*results[:split], *placed]


def _scan(
    call: NodeArguments,
    state: Sequence[Value],
    scanned: Sequence[Value],
    outside: set[Value],
    sizes: DataSizes,
) -> Node:
    given_axes = call.attribute("scan_input_axes", (0,) * len(scanned))
    axes = [normalize_axis(axis, x.rank) for axis, x in zip(given_axes, scanned, strict=True)]
    backwards = call.attribute("directions" if call.opset < 9 else "scan_input_directions", (0,) * len(axes))
    message = f"{', '.join(map(str, scanned))} must be equally long on the axes {axes}."
    lengths = [x.shape[axis] for axis, x in zip(axes, scanned, strict=True)]
    length = same_size(lengths, message)

    def iterate(inner: DataSizes, number: Value, own: Sequence[Value]) -> Iteration:
        from_back = Math(Op.SUB)(size_as(length - 1, DType.I64), number)
        rows = [
            Gather(axis)(x, from_back if is_backwards else number)
            for x, axis, is_backwards in zip(scanned, axes, backwards, strict=True)
        ]
        results = _tensors(call, call.subgraph(call.attribute("body"), [*own, *rows], inner))
        return Iteration(None, results[: len(own)], results[len(own) :])

    return loop(length, None, state, iterate, outside, sizes, "scan")


def _placed(stacked: Value, axis: int, is_backwards: int) -> Value:
    """What a scan has stacked, in the order and on the axis that the file asks for."""
    rest = stacked.rank - 1
    if is_backwards:
        last = build.dim(stacked.shape[0] - 1)
        stacked = Slice((last, *(0,) * rest), stacked.shape, (-1, *(1,) * rest))(stacked)
    order = list(range(1, stacked.rank))
    order.insert(normalize_axis(axis, stacked.rank), 0)
    return stacked if order == sorted(order) else Transpose(tuple(order))(stacked)


def _scan_each_of_batch(call: NodeArguments, given: Sequence[Value], split: int) -> list[Value]:
    """In opset 8 every input has a batch axis first."""
    if call.operand("sequence_lens") is not None:
        raise UnsupportedError("sequence_lens is not supported. Export the model with opset 9 or later.")

    def iterate(inner: DataSizes, number: Value, state: Sequence[Value]) -> Iteration:
        rows = [Gather(0)(x, number) for x in given]
        results = _scan(call, rows[:split], rows[split:], call.visible() | set(rows), inner).outputs
        inner.note(results)
        return Iteration(None, (), results)

    batch = same_size((x.shape[0] for x in given), "its inputs must have one batch size.")
    return _named(call, loop(batch, None, (), iterate, call.visible(), call.data_sizes), call.output_names)
