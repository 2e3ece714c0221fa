"""The part of an error that helps with a misspelt name."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from itertools import islice

_MOST = 5


def names_like(name: str, known: Collection[str]) -> str:
    """A sentence, after a space, with the closest known names, or else the first few.

    >>> names_like("stme", ["stem", "logits"]), names_like("stem", [])
    (" Names include: 'stem'.", '')
    """
    similar = difflib.get_close_matches(name, known, _MOST, 0.4) or list(islice(known, _MOST))
    return f" Names include: {', '.join(map(repr, similar))}." if similar else ""
