"""The strip of attempts: a chart of time against memory, beside a button for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ynncore.editing.attempts import Attempt, Attempts, Outcome
from ynnviz.views import style
from ynnviz.views.markup import escape
from ynnviz.views.scene import Curve, Group, Point, Rectangle, Scene, Shape, Text
from ynnviz.views.schedule.pieces import RULE, key_of

_WIDTH, _HEIGHT = 280, 132
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 266, 14, 104
_RADIUS = 8


def strip_html(attempts: Attempts) -> str:
    every = list(attempts.all)
    buttons = "".join(_button(attempt, attempts) for attempt in every)
    return f'{_chart(every, attempts.present).svg()}<div class="yv-tried">{buttons}</div>'


def verdict(attempts: Attempts) -> str:
    """How the present attempt turned out, beside the first."""
    present, first = attempts.present, attempts.all[0].outcome
    if (outcome := present.outcome) is None:
        return present.failure or "Compiling and measuring…"
    text = f"{style.duration(outcome.time_ns)}, with {style.byte_size(outcome.peak_bytes)} between stages."
    if present.number == 0 or first is None:
        return text
    ratio = first.time_ns / max(outcome.time_ns, 1)
    speed = f"{ratio:.2f}× as fast as" if ratio >= 1 else f"{1 / max(ratio, 1e-9):.2f}× as slow as"
    return f"{text} That is {speed} the start. {_agreement(outcome)}"


def _agreement(outcome: Outcome) -> str:
    if not outcome.agrees:
        return f"The results DIFFER, by {outcome.difference:.2g} of the largest."
    return "The results agree up to rounding." if outcome.difference else "The results are the same."


def _summary(attempt: Attempt, attempts: Attempts) -> str:
    directives = attempt.schedule.directives
    if attempt.parent is None:
        return "the start"
    is_derived = len(directives) >= len(attempts.all[attempt.parent].schedule.directives)
    return repr(directives[-1]) if directives and is_derived else "set from Python"


def _button(attempt: Attempt, attempts: Attempts) -> str:
    outcome, cells = attempt.outcome, ["failed" if attempt.failure else "…", ""]
    if outcome:
        cells = [style.duration(outcome.time_ns), style.byte_size(outcome.peak_bytes)]
    summary = _summary(attempt, attempts) + (" (results differ)" if outcome and not outcome.agrees else "")
    state = ' aria-current="true"' if attempt is attempts.present else ""
    key, text = escape(key_of("attempt", attempt.number)), escape(summary)
    return (
        f'<button type="button" data-key="{key}"{state} title="{text}"><b>{attempt.number + 1}</b>'
        f"<code>{text}</code><span>{cells[0]}</span><span>{cells[1]}</span></button>"
    )


def _chart(attempts: Sequence[Attempt], present: Attempt) -> Scene:
    """Both axes start at zero, so the best attempts are at the lower left."""
    outcomes = {each.number: each.outcome for each in attempts if each.outcome}
    slowest = max((outcome.time_ns for outcome in outcomes.values()), default=0)
    largest = max((outcome.peak_bytes for outcome in outcomes.values()), default=0)
    places = {
        number: (
            _LEFT + _RADIUS + (_RIGHT - _LEFT - _RADIUS) * outcome.peak_bytes / (largest or 1),
            _BOTTOM - (_BOTTOM - _TOP) * outcome.time_ns / (slowest or 1),
        )
        for number, outcome in outcomes.items()
    }
    steps = [
        (places[each.parent], places[each.number])
        for each in attempts
        if each.parent in places and each.number in places
    ]
    groups = [Group([*_axes(slowest, largest), *(Curve([a, a, b, b], RULE) for a, b in steps)], role="axes")]
    for number in sorted(places, key=lambda number: number == present.number):
        colour = style.BLUE if number == present.number else style.MUTED
        groups.append(_dot(number, places[number], colour if outcomes[number].agrees else style.VERMILION))
    return Scene(_WIDTH, _HEIGHT, groups)


def _axes(slowest: float, largest: int) -> Iterator[Shape]:
    yield Rectangle(_LEFT, _TOP - _RADIUS, 1, _BOTTOM - _TOP + _RADIUS, RULE)
    yield Rectangle(_LEFT, _BOTTOM, _RIGHT - _LEFT + _RADIUS, 1, RULE)
    yield Text(_LEFT - 5, (_TOP + _BOTTOM) / 2 + 4, "time", 11, anchor="end")
    yield Text((_LEFT + _RIGHT) / 2, _BOTTOM + 20, "memory", 11, anchor="middle")
    yield Text(_LEFT - 5, _BOTTOM + 12, "0", 10, style.MUTED, anchor="end")
    if slowest:
        yield Text(_LEFT - 5, _TOP + 4, style.duration(slowest), 10, style.MUTED, anchor="end")
    if largest:
        yield Text(_RIGHT + _RADIUS, _BOTTOM + 20, style.byte_size(largest), 10, style.MUTED, anchor="end")


def _dot(number: int, place: Point, colour: str) -> Group:
    x, y = place
    disc = Rectangle(x - _RADIUS, y - _RADIUS, 2 * _RADIUS, 2 * _RADIUS, colour, style.PAPER, _RADIUS)
    label = Text(x, y + 3.5, str(number + 1), 10, style.PAPER, True, "middle")
    return Group(
        [disc, label], tooltip=f"Attempt {number + 1}", role="attempt", key=key_of("attempt", number)
    )
