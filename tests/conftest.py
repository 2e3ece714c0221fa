from functools import cache

import pytest

from tests import engines


@pytest.fixture(params=[engines.evaluated, engines.compiled])
def engine(request):
    """Turns an engine graph into a function from feeds to outputs."""
    return request.param


@pytest.fixture
def run(engine):
    """An engine graph's outputs in order, for its inputs in order."""
    prepared = cache(engine)
    return lambda graph, arrays: list(prepared(graph)(dict(zip(graph.inputs, arrays, strict=True))).values())
