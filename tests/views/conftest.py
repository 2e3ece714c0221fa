import pytest

from tests.views.browsers import Lab, chromium, watched_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        if launched is None:
            pytest.skip("Chromium is not on PATH, and Playwright has not installed its own")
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
