"""Keeping Python's garbage collector out of work that only builds things."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 100_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Each full collection walks every object, so during a large job their cost grows faster than it does."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                # What the job built is here to stay. This ages it without three walks over it.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
