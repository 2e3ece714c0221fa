import re
from pathlib import Path

import numpy as np

import ynnviz as yv
from tests.api.expr.both_ways import check, normal


def test_the_examples_do_what_the_manual_says():
    text = (Path(__file__).parents[3] / "docs/reference/expressions.md").read_text(encoding="utf-8")
    names = {"np": np, "yv": yv}
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, names)
    x = normal(3, 10)
    blurred = [np.convolve(row, [0.25, 0.5, 0.25], "same") for row in x]
    totals = np.exp(x - x.max(1, keepdims=True)).sum(1)
    tensors = [names["y"], names["total"], names["running_sum"], names["g"].outputs["y"]]
    check(tensors, [blurred, totals, x.cumsum(0), np.median(2 * np.tanh(x), axis=1)], x=x)
    assert all(f"`{name}" in text for name in yv.expr.__all__ if name != "Scalar")
