"""A progress bar for work that is long enough to notice."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from time import monotonic
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[int, int], None]

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


def compile_progress() -> AbstractContextManager[Report]:
    return progress_bar("Compiling", "kernels")


@contextmanager
def progress_bar(verb: str, noun: str, quiet_seconds: float = _QUIET_SECONDS) -> Iterator[Report]:
    """A callback for (steps done, steps in all). Its bar appears after a second and goes at the end."""
    start = monotonic()
    bar: Report | None = None
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            nonlocal bar
            if bar is None and done < total and monotonic() - start >= quiet_seconds:
                kind = _notebook_bar(verb, noun) if _in_notebook() else _terminal_bar(verb, noun, done, total)
                bar = stack.enter_context(kind)
            if bar is not None:
                bar(done, total)

        yield report


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _notebook_bar(verb: str, noun: str) -> Iterator[Report]:
    """Plain HTML, since a widget would leave "model not found" in the saved notebook."""
    display: Any = sys.modules["IPython"].display.display
    handle = display({"text/plain": verb}, raw=True, display_id=True)
    due = 0.0

    def show(done: int, total: int) -> None:
        nonlocal due
        if done < total and monotonic() < due:
            return
        due = monotonic() + _REDRAW_SECONDS
        text = f"{verb}: {done} of {total} {noun}"
        html = f'<progress value="{done}" max="{total}"></progress> {text}'
        handle.update({"text/html": html, "text/plain": text}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar(verb: str, noun: str, done: int, total: int) -> Iterator[Report]:
    """Nothing is written unless stderr is a terminal."""
    from tqdm import tqdm

    layout = verb + " {bar:30} {n} of {total} " + noun
    with tqdm(initial=done, total=total, bar_format=layout, leave=False, disable=None) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
