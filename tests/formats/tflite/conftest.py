import platform

import pytest


@pytest.fixture
def exact_rounding():
    """Whether XNNPACK requantizes in fp32 here. On Arm it uses fixed point, which may differ by a step."""
    return platform.machine().lower() in ("x86_64", "amd64")
