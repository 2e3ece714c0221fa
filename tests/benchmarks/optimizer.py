"""How long optimizing a graph and planning its memory take, and how that grows with the graph.

Run `python tests/benchmarks/optimizer.py [NODES ...]`. The goal is under 2 s for 2,000 nodes, and at
most 15 times as long for 20,000.
"""

import argparse
import gc
import math
import time

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value, constant
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.movement.layout import Pad
from ynncore.ops.pointwise.elementwise import Clamp, Elementwise, Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.statistics.normalization import BatchNorm
from ynncore.passes.driver import optimize
from ynncore.runtime.memory.plan import Block, plan_memory

NODES_PER_BLOCK = 10


def residual_network(nodes):
    """Residual blocks in which seven rewrites fire."""
    rng = np.random.default_rng(0)

    def weights(*shape):
        return constant(rng.uniform(0.1, 1, shape).astype(np.float32))

    conv, pad = Conv((1, 1), (1, 1)), Pad(((0, 0), (1, 1), (1, 1), (0, 0)))
    zero, six = (constant(np.array(bound, np.float32)) for bound in (0, 6))
    x = Value(TensorType(DType.F32, (1, 16, 16, 8)), "x")
    for block in range(nodes // NODES_PER_BLOCK):
        wide = 8 * (1 + block % 4)
        y = BatchNorm()(conv(pad(x), weights(wide, 3, 3, 8)), *(weights(wide) for _ in range(4)))
        y = Math(Op.MIN)(Math(Op.MAX)(y, zero), six)
        y = Math(Op.MUL)(conv(y, weights(8, 1, 1, wide)), weights(8))
        x = Clamp(0)(Math(Op.ADD)(x, Math(Op.NEG)(y)))
    return Graph({"y": x})


def plan(graph):
    """A memory plan in which every operator stores its result: more blocks than fusion would leave."""
    steps = {node: step for step, node in enumerate(graph.nodes)}
    blocks = []
    for node, step in steps.items():
        (value,) = node.outputs
        last = max(map(steps.get, graph.consumers[value]), default=step)
        sources = (steps[operand.producer] for operand in node.inputs if operand.producer)
        in_place = tuple(sources) if isinstance(node.operator, Elementwise) else ()
        size = math.prod(value.shape) * value.dtype.bytes
        blocks.append(Block(graph.value_names[value], size, step, last, (node,), in_place))
    return plan_memory(blocks, list(graph.node_names.values()))


def measure(nodes):
    """Seconds to optimize and to plan a fresh graph, and the number of rewrites."""
    graph = residual_network(nodes)
    gc.collect()  # the last run's graph is not this one's cost
    start = time.perf_counter()
    history = optimize(graph)
    middle = time.perf_counter()
    plan(history.graph)
    return middle - start, time.perf_counter() - middle, len(history.steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[2000, 20000])
    parser.add_argument("--runs", type=int, default=3, help="the median of this many is shown")
    arguments = parser.parse_args()
    print(f"{'nodes':>8} {'rewrites':>9} {'optimize s':>11} {'plan s':>8} {'total s':>8} {'× first':>8}")
    totals = []
    for nodes in arguments.nodes:
        runs = sorted((measure(nodes) for _ in range(arguments.runs)), key=lambda run: run[0] + run[1])
        optimizing, planning, steps = runs[len(runs) // 2]
        totals.append(optimizing + planning)
        growth = totals[-1] / totals[0]
        print(f"{nodes:8} {steps:9} {optimizing:11.3f} {planning:8.3f} {totals[-1]:8.3f} {growth:8.1f}")


if __name__ == "__main__":
    main()
