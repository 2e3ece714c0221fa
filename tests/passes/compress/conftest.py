import pytest

from tests.passes.compress.layers import Layers


@pytest.fixture(params=["channels last", "channels first"])
def layers(request):
    return Layers(request.param == "channels first")


@pytest.fixture
def run(engine):
    """Runs a graph on a dict of inputs."""
    return lambda g, feeds: engine(g.engine)(feeds)
