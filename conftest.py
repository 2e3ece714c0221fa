import os
import signal
import tempfile

import pytest

from tests.availability import unavailable
from tests.fetch_models import models_folder

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_configure(config):
    # A background job starts with SIGINT ignored, and tests that interrupt an endless loop would hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "YNNVIZ_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="ynnviz-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["YNNVIZ_CACHE_DIR"] = folder.name


@pytest.fixture(scope="session")
def models():
    """The folder of published models."""
    if not models_folder().is_dir():
        unavailable("the published models are missing: run `python -m tests.fetch_models`")
    return models_folder()


@pytest.fixture(autouse=True)
def _names_for_examples(doctest_namespace):
    import numpy

    import ynnviz

    doctest_namespace.update(np=numpy, yv=ynnviz)
