"""Numbers and names in words, the same in every message and view."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])")


def scaled(number: float, units: Sequence[str], base: int) -> str:
    """Three digits in the largest unit that suits, where each unit is `base` times the one before."""
    step = 0
    while abs(number) >= 999.5 and step < len(units) - 1:
        number, step = number / base, step + 1
    digits = f"{number:.3g}" if abs(number) < 999.5 else f"{number:,.0f}"
    return f"{digits} {units[step]}".rstrip()


def byte_size(size: float) -> str:
    """
    >>> byte_size(1536)
    '1.5 KiB'
    """
    return scaled(size, ("B", "KiB", "MiB", "GiB", "TiB"), 1024)


def plural(count: int, noun: str) -> str:
    """
    >>> plural(1, "kernel"), plural(1200, "kernel")
    ('1 kernel', '1,200 kernels')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(names: Iterable[str], most: int = 12) -> str:
    """
    >>> print(quoted("abc", most=2), "and", quoted([]))
    'a', 'b', … and none
    """
    listed = [f"'{name}'" for name in names]
    if len(listed) > most:
        listed[most:] = ["…"]
    return ", ".join(listed) or "none"


def snake_case(name: str) -> str:
    """
    >>> snake_case("PackInput"), snake_case("RMSNorm")
    ('pack_input', 'rms_norm')
    """
    return _WORD_BOUNDARY.sub("_", name).lower()
