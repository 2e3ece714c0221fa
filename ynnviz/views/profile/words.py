"""A measurement in words."""

from __future__ import annotations

from ynncore.performance.limits import LimitShare
from ynncore.performance.measurement import Measurement
from ynncore.performance.planning import misplanned_sizes
from ynncore.runtime.profiling.times import Spread
from ynnviz.views import style


def settings_text(measurement: Measurement) -> str:
    """Such as "N = 4, 2 threads, unfused"."""
    profile, schedule = measurement.profile, measurement.schedule
    words = [f"{name} = {size}" for name, size in profile.input_sizes.items()]
    words.append(measurement.device or style.plural(profile.threads, "thread"))
    if measurement.precision:
        words.append(measurement.precision)
    if schedule and not schedule.history.fuse:
        words.append("unfused")
    if measurement.is_replanned:
        words.append("planned again")
    return style.printable(", ".join(words))


def planned_text(measurement: Measurement) -> str:
    """What to say of a run that is far from the planned sizes."""
    planned, sizes = misplanned_sizes(measurement), measurement.profile.input_sizes
    then, now = (", ".join(f"{name} = {each[name]}" for name in planned) for each in (planned, sizes))
    return style.printable(
        f"The loops were planned for {then}, but ran at {now}. compile(sizes={sizes}) plans for this run."
    )


def limit_text(reached: LimitShare) -> str:
    """Such as "62% of peak" or "80% of bandwidth". A copy within a cache has no known limit."""
    if not reached.arithmetic_ns and not reached.memory_ns:
        return ""
    if reached.limit == "memory" and reached.share > 1:
        return "faster than memory"
    return f"{reached.share:.0%} of {'bandwidth' if reached.limit == 'memory' else 'peak'}"


def time_and_limit_text(reached: LimitShare) -> str:
    """Such as "38 µs · 62% of peak"."""
    return " · ".join(filter(None, (style.duration(reached.time_ns), limit_text(reached))))


def change_text(before: Spread, after: Spread) -> str:
    """Such as "12 ms → 8 ms, 1.5 times as fast". Times whose middle halves overlap are within the noise."""
    ratio = before.median_ns / max(after.median_ns, 1)
    if after.low_ns <= before.high_ns and before.low_ns <= after.high_ns:
        verdict = "within the noise"
    else:
        verdict = f"{ratio:.3g} times as fast" if ratio > 1 else f"{1 / ratio:.3g} times as slow"
    return f"{style.duration(before.median_ns)} → {style.duration(after.median_ns)}, {verdict}"
