"""A measurement's settings in words."""

from __future__ import annotations

from ynncore.performance.measurement import Measurement
from ynnviz.views import style


def settings_text(measurement: Measurement) -> str:
    """Such as "N = 4, 2 threads, unfused"."""
    profile, schedule = measurement.profile, measurement.schedule
    words = [f"{name} = {size}" for name, size in profile.sizes.items()]
    words.append(measurement.device or style.plural(profile.threads, "thread"))
    if measurement.precision:
        words.append(measurement.precision)
    if schedule and not schedule.history.fuse:
        words.append("unfused")
    return style.printable(", ".join(words))
