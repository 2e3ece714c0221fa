from functools import cache

import pytest

from tests import engines
from tests.availability import unavailable
from tests.views.browsers import Lab, chromium, watched_page


@pytest.fixture(params=[engines.evaluated, engines.compiled])
def engine(request):
    """Turns an engine graph into a function from feeds to outputs."""
    return request.param


@pytest.fixture
def run(engine):
    """An engine graph's outputs in order, for its inputs in order."""
    prepared = cache(engine)
    return lambda graph, arrays: list(prepared(graph)(dict(zip(graph.inputs, arrays, strict=True))).values())


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        if launched is None:
            unavailable("Chromium is not on PATH, and Playwright has not installed its own")
        yield launched


@pytest.fixture
def page(browser):
    """A page that must log no error and ask for nothing beyond the test's own file or server."""
    page, faults = watched_page(browser)
    yield page
    page.context.close()
    assert faults == []


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as running:
        yield running
