"""The palette and the number formats that every view shares.

Hues are Okabe and Ito's, which colour-blind readers can tell apart. `INK` follows the notebook's theme,
`MUTED` reads on light and dark alike, and text on a filled shape takes `ink_on(fill)`.
"""

from __future__ import annotations

import re

from ynncore.errors import ArgumentError
from ynncore.text import byte_size as byte_size
from ynncore.text import plural as plural
from ynncore.text import scaled

BLUE = "#0072b2"
SKY = "#56b4e9"
GREEN = "#009e73"
YELLOW = "#f0e442"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
PURPLE = "#cc79a7"
GREY = "#9aa3ad"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, YELLOW, GREY)
THREADS = (*SERIES[:6], "#7a5195", "#8c6d31")

INK = "#1f2933"
MUTED = "#737d8a"
PAPER = "#ffffff"
CARD = "#fefeff"
"""A fill that hides what lies behind it, and follows the theme as `INK` does."""
NEUTRAL = "#f1f3f5"
FONTS = ("Helvetica", "Arial", "Liberation Sans")
MONOSPACE = ("Menlo", "Consolas", "Liberation Mono", "DejaVu Sans Mono")

_HEAT = ("#fff8e7", "#fbd98a", "#f0a030", VERMILION, "#8c2d04")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def _channels(colour: str) -> tuple[int, ...]:
    if not isinstance(colour, str) or not re.fullmatch("#[0-9a-fA-F]{6}", colour):
        raise ArgumentError(f"{colour!r} is not a colour. Write it as '#rrggbb', such as '{BLUE}'.")
    return tuple(bytes.fromhex(colour[1:]))


def mix(first: str, second: str, share: float) -> str:
    """The colour that lies `share` of the way from `first` to `second`."""
    pairs = zip(_channels(first), _channels(second), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()


def tint(colour: str, strength: float = 0.2) -> str:
    """A pale version of a colour, to put text on."""
    return mix(PAPER, colour, strength)


def wash(colour: str, opacity: float) -> str:
    """A colour that lets the background through, so that `INK` reads on it in either theme."""
    return f"{colour}{max(round(255 * opacity), 1):02x}"


def heat(fraction: float) -> str:
    """From cream at 0 to dark red at 1, steadily darker. NaN counts as 1."""
    position = (max(fraction, 0) if fraction < 1 else 1) * (len(_HEAT) - 1)
    step = min(int(position), len(_HEAT) - 2)
    return mix(_HEAT[step], _HEAT[step + 1], position - step)


def diverging(fraction: float) -> str:
    """Blue at −1, pale grey at 0 and vermilion at 1."""
    return mix(NEUTRAL, VERMILION if fraction > 0 else BLUE, min(abs(fraction), 1) ** 0.6)


def luminance(colour: str) -> float:
    red, green, blue = ((channel / 255) ** 2.2 for channel in _channels(colour))
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


def ink_on(fill: str) -> str:
    """The colour for text on `fill`, whatever the theme."""
    return "#14181d" if luminance(fill) > 0.2 else "#fefefe"


def duration(ns: float) -> str:
    """
    >>> duration(1_234_000), duration(999.9)
    ('1.23 ms', '1 µs')
    """
    return scaled(round(ns, 0), ("ns", "µs", "ms", "s"), 1000)


def time_unit(ns: float) -> tuple[str, float]:
    """The unit for an axis that reaches this far, and its nanoseconds."""
    return ("s", 1e9) if ns >= 1e9 else ("ms", 1e6) if ns >= 1e6 else ("µs", 1e3)


def quantity(number: float, unit: str = "") -> str:
    """
    >>> quantity(3_504_872), quantity(9.5e10, "FLOP/s")
    ('3.5 M', '95 GFLOP/s')
    """
    return scaled(number, [prefix + unit for prefix in ("", "k", "M", "G", "T")], 1000)


def percent(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction < 0.0995 else f"{fraction:.0%}"


def printable(text: str) -> str:
    """`text` on one line, with escapes for the characters that XML or a terminal would not show."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """Printable, and at most `limit` characters. The middle goes, since names differ at their ends."""
    text = printable(text)
    head = limit // 3
    return text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}"
