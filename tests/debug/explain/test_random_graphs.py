import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import random_graph


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_explain_and_match_their_optimized_selves(seed):
    graph, feeds = random_graph(seed, symbolic=bool(seed % 2))
    random, tensors = np.random.default_rng(seed), graph.inspect(feeds)
    for name, data in tensors.items():
        if data.size:
            index = tuple(random.integers(extent) for extent in data.shape)
            explanation = tensors.explain(name, index)
            np.testing.assert_allclose(float(explanation.value), float(data[index]), rtol=1e-3, atol=1e-4)
    explanation.draw()
    assert yv.compare(graph, graph.optimize().graph, [feeds]).culprit is None
