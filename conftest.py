import os
import tempfile
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_configure(config):
    if "YNNVIZ_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="ynnviz-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["YNNVIZ_CACHE_DIR"] = folder.name


@pytest.fixture(scope="session")
def models():
    """The folder of published models."""
    folder = os.environ.get("YNNVIZ_TEST_MODELS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("YNNVIZ_TEST_MODELS does not name the folder of published models")
    return Path(folder)


@pytest.fixture(autouse=True)
def _names_for_examples(doctest_namespace):
    import numpy

    import ynnviz

    doctest_namespace.update(np=numpy, yv=ynnviz)
