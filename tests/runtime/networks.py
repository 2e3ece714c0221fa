"""Small graphs and helpers for the runtime's tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import ynnviz as yv

ROOT = Path(__file__).parents[2]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def perceptron():
    x = yv.input("x", ("N", 24))
    return yv.Graph(y=x.dense(40, name="hidden").relu().dense(40).relu().dense(7, name="head").softmax())


def residual():
    x = yv.input("x", ("N", "H", "W", 5))
    stem = x.conv2d(12, 3, name="stem").relu()
    return yv.Graph(y=(stem.depthwise_conv2d(3).relu().conv2d(12, 1) + stem).mean((1, 2)), features=stem)


def doubling(shape=("N",)):
    return yv.Graph(y=yv.input("x", shape) * 2)


def assert_right(graph, outputs, **feeds):
    expected = graph.evaluate(feeds)
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, rtol=1e-4, atol=1e-4)


def start_python(program, **environment):
    """A new process, in which `np`, `yv` and this module's names are defined."""
    text = "from tests.runtime.networks import *\n" + textwrap.dedent(program)
    return subprocess.Popen(
        [sys.executable, "-c", text],
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0 and "Traceback" not in errors, errors
    return output.strip()


def run_python(program, **environment):
    return output_of(start_python(program, **environment))
