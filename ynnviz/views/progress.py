"""A progress bar for compiles that are long enough to notice."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[int, int], None]

_QUIET_SECONDS = 1.0


@contextmanager
def compile_progress() -> Iterator[Report]:
    """A callback for (kernels done, kernels in all). Its bar appears after a second and goes at the end."""
    start = monotonic()
    bar: Report | None = None
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            nonlocal bar
            if bar is None and done < total and monotonic() - start >= _QUIET_SECONDS:
                bar = stack.enter_context(_notebook_bar() if _in_notebook() else _terminal_bar(done, total))
            if bar is not None:
                bar(done, total)

        yield report


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _notebook_bar() -> Iterator[Report]:
    """Plain HTML, since a widget would leave "model not found" in the saved notebook."""
    display: Any = sys.modules["IPython"].display.display
    handle = display({"text/plain": "Compiling"}, raw=True, display_id=True)

    def show(done: int, total: int) -> None:
        text = f"Compiling: {done} of {total} kernels"
        html = f'<progress value="{done}" max="{total}"></progress> {text}'
        handle.update({"text/html": html, "text/plain": text}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar(done: int, total: int) -> Iterator[Report]:
    from tqdm import tqdm

    layout = "Compiling {bar:30} {n} of {total} kernels"
    with tqdm(initial=done, total=total, bar_format=layout, file=sys.stderr, leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
