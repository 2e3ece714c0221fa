"""The inside of a branch or a loop, as a run of its own."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial

from ynncore.errors import ArgumentError
from ynncore.evaluate.graphs import evaluate_body
from ynncore.graph.body import expand
from ynncore.graph.graph import Graph, Names
from ynncore.graph.node import Body, Node, Value
from ynncore.ir.types import Data
from ynncore.ops.control.operators import Control
from ynncore.text import plural
from ynnviz.debug.run.run import Run


def run_inside(run: Run, node: Node, iteration: int) -> Run:
    """The branch that was taken, or one iteration of a loop. A negative one counts from the last."""
    control, title = node.operator, run.graph.describe(node)
    if not isinstance(control, Control):
        raise ArgumentError(
            f"{title} is no branch or loop, so it has no inside. Use explain for its arithmetic."
        )
    kept: deque[tuple[Body, Sequence[Data], dict[str, int]]] = deque(maxlen=max(-iteration, 1))
    count = 0

    def run_body(body: Body, inputs: Sequence[Data], sizes: dict[str, int]) -> list[Data]:
        nonlocal count
        if iteration < 0 or count == iteration:
            kept.append((body, inputs, dict(sizes)))
        count += 1
        return evaluate_body(body, inputs, sizes)

    operands = node.inputs[: control.own_inputs + control.captured]
    bodies = {name: partial(run_body, body) for name, body in control.bodies.items()}
    control.execute([run[value] for value in operands], run.sizes, bodies)
    if not -count <= iteration < count:
        raise ArgumentError(
            f"{title} ran its body {plural(count, 'time')}, so it has no iteration {iteration}."
        )
    body, inputs, sizes = kept[0]
    # A body's last inputs are the tensors that it captures from around it.
    outer = [run.graph.value_names[value] for value in operands[len(operands) - control.captured :]]
    own = ["iteration", *(f"state{place}" for place in range(len(inputs)))][: len(inputs) - len(outer)]
    names: Names[int] = Names()
    fed = [
        Value(v.type, names.assign(i, name))
        for i, (v, name) in enumerate(zip(body.inputs, own + outer, strict=True))
    ]
    results = expand(body, fed)
    graph = Graph({f"result{place}": value for place, value in enumerate(results)}, fed)
    return Run(graph, dict(zip(graph.inputs, inputs, strict=True)), sizes)
