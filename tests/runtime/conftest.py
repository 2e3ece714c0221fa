import pytest

from ynncore.runtime import launch_plan


@pytest.fixture
def always_parallel(monkeypatch):
    """Small plans use the pool too."""
    monkeypatch.setattr(launch_plan, "SERIAL_PLAN_NS", 0)
    monkeypatch.setattr(launch_plan, "SERIAL_STEP_NS", 0)
