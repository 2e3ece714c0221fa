"""Whether a run had sizes like those that its schedule was planned for."""

from __future__ import annotations

from ynncore.performance.measurement import Measurement

_FAR = 8
"""Tiles, layouts and algorithms suit sizes within about this factor of the planned ones."""


def misplanned_sizes(measurement: Measurement) -> dict[str, int]:
    """The planned value of each of the inputs' symbols that is far from its value in the run."""
    if (schedule := measurement.schedule) is None:
        return {}
    planned = schedule.program.sizes
    return {
        name: planned[name]
        for name, size in measurement.profile.input_sizes.items()
        if name in planned and max(size, planned[name]) >= _FAR * max(min(size, planned[name]), 1)
    }
