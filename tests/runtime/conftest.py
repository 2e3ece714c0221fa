import pytest

from ynncore.runtime import layout


@pytest.fixture
def always_parallel(monkeypatch):
    """Small plans use the pool too."""
    monkeypatch.setattr(layout, "SERIAL_PLAN_NS", 0)
    monkeypatch.setattr(layout, "SERIAL_STEP_NS", 0)
