"""A text as a flow of tokens, each a coloured chip with an optional bar beneath it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width

_WIDTH, _MARGIN, _FONT = 860, 6, 13
_CHIP, _BAR, _LINE = 21, 14, 26
_MOST_CHIPS = 400


@dataclass(frozen=True)
class Chip:
    """With no `fill` it is faint. `bar` is from 0 to 1, and `note` is written under the chip."""

    text: str
    tooltip: str
    fill: str | None = None
    bar: float = 0
    note: str = ""


def shown(text: str) -> str:
    """A token on one line, with a mark where it would be invisible."""
    return style.shorten(text.replace("\n", "¶"), 24) if text.strip(" ") else "·"


def draw_chips(title: str, chips: Sequence[Chip], **details: Any) -> Picture:
    """A long text loses its middle."""
    if (hidden := len(chips) - _MOST_CHIPS) > 0:
        gap = Chip(f"… {hidden:,} more …", "")
        chips = [*chips[: _MOST_CHIPS // 2], gap, *chips[-_MOST_CHIPS // 2 :]]
    line = _LINE + (_BAR if any(chip.note or chip.bar for chip in chips) else 0)
    groups, left, top = [], float(_MARGIN), float(_MARGIN)
    for chip in chips:
        text, note = shown(chip.text).strip(), chip.note and shown(chip.note).strip()
        width = max(text_width(text, _FONT), text_width(note, _FONT - 2), 6) + 6
        left += 4 * chip.text.startswith(" ")
        if left + width > _WIDTH - _MARGIN:
            left, top = _MARGIN, top + line
        colour = style.ink_on(chip.fill) if chip.fill else style.MUTED
        shapes: list[Shape] = [
            Rectangle(left, top, width, _CHIP, chip.fill or style.wash(style.GREY, 0.1), radius=3),
            Text(left + width / 2, top + 15, text, _FONT, colour, anchor="middle"),
        ]
        if chip.bar:
            height = max(chip.bar * _BAR, 0.5)
            shapes.append(Rectangle(left + width / 2 - 2, top + _CHIP + 1, 4, height, style.BLUE))
        if note:
            shapes.append(Text(left + width / 2, top + _CHIP + 12, note, _FONT - 2, anchor="middle"))
        groups.append(Group(shapes, tooltip=chip.tooltip))
        left += width + 1
    return Picture.of_scene(Scene(_WIDTH, top + line + 2, groups), title, **details)
