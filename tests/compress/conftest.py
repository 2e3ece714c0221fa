import pytest

from tests.compress.layers import Layers


@pytest.fixture(params=["channels last", "channels first"])
def layers(request):
    return Layers(request.param == "channels first")


@pytest.fixture(params=["evaluated", "compiled"])
def run(request):
    """Runs a graph on a dict of inputs."""
    if request.param == "evaluated":
        return lambda g, feeds: g.evaluate(feeds)
    return lambda g, feeds: g.compile(threads=1).run(feeds)
