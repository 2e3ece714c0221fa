import numpy as np
import pytest

import ynnviz as yv


# The published counts, less the batch normalizations' scales: their shifts are the biases here.
@pytest.mark.parametrize(
    ("build", "parameters"),
    [(yv.zoo.mobilenet_v2, 3_504_872 - 17_056), (yv.zoo.resnet18, 11_689_512 - 4_800)],
)
def test_the_networks_have_their_published_sizes(build, parameters):
    graph = build().engine
    assert sum(value.data.size for value in graph.values if value.data is not None) == parameters
    assert len({node.name for node in graph.nodes}) == len(graph.nodes)


@pytest.mark.parametrize("name", yv.zoo.CLASSIFIERS)
def test_symbolic_sizes_give_probabilities(name):
    graph = getattr(yv.zoo, name)(size=("H", "W"), width=0.25, batch="N", classes=7)
    probs = graph.evaluate(image=np.random.default_rng(0).random((2, 33, 40, 3)))["probs"]
    assert probs.shape == (2, 7)
    np.testing.assert_allclose(probs.sum(1), 1, rtol=1e-5)
    assert not np.array_equal(probs[0], probs[1])


@pytest.mark.parametrize(
    "options",
    [{"size": 0}, {"size": (1, 2, 3)}, {"width": 0}, {"width": "2"}, {"width": 1e9}, {"classes": 0}],
)
def test_wrong_options_are_named(options):
    with pytest.raises(yv.Error, match=next(iter(options))):
        yv.zoo.small_cnn(**options)
