"""A small network for the tests of `compare`."""

import numpy as np

import ynnviz as yv

RANDOM = np.random.default_rng(0)
FILTERS = [RANDOM.normal(0, 0.3, shape).astype("f") for shape in ((8, 3, 3, 3), (8, 3, 3, 8), (8, 3, 3, 8))]
SAMPLES = [{"x": RANDOM.uniform(0, 1, (1, 8, 8, 3)).astype("f")} for _ in range(3)]


def network(filters=FILTERS, prefix="conv", prepare=lambda x: x, batch=1):
    y = prepare(yv.input("x", (batch, 8, 8, 3)))
    for number, weights in enumerate(filters):
        y = y.conv2d(weights, bias=False, padding="same", name=f"{prefix}{number}").relu()
    return yv.Graph(y=y.mean((1, 2)))


def damaged(layer, amount=0.5):
    filters = [weights.copy() for weights in FILTERS]
    filters[layer][2, 1, 1, 0] += amount
    return filters
