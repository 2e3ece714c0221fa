"""What a test does when something that it needs is not on this machine."""

import os

import pytest


def unavailable(reason):
    """Skips the test. CI installs everything, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
