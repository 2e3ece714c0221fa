"""The schedule editor."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any

import anywidget
import traitlets

from ynncore.editing.attempts import Attempt, Attempts, edits_as_python
from ynncore.editing.offers import Offer
from ynncore.errors import ArgumentError, Error
from ynncore.schedule.schedule import Schedule
from ynnviz.views import style
from ynnviz.views.editor.page import EditorPage
from ynnviz.views.editor.strip import strip_html, verdict
from ynnviz.views.markup import asset, escape
from ynnviz.views.schedule.shown import ShownSchedule
from ynnviz.widgets.still import Still
from ynnviz.widgets.worker import Worker

_MODULES = ("elements", "picture", "menu", "drag", "film", "main")
_QUICKLY_PLANNED = 12
"""With more stages than this, a menu opens before the entries that plan again have been checked."""


class ScheduleEditor(anywidget.AnyWidget):
    """A schedule's picture, which the mouse and the keys edit. Each edit is drawn, checked and measured.

    `wrap` and `unwrap` go between the engine's schedules and those that users hold.
    """

    view = traitlets.Dict().tag(sync=True)
    _css = asset("views.css") + asset("editor/editor.css")
    _esm = "".join(asset(f"editor/{name}.js") for name in _MODULES)

    def __init__(
        self,
        attempts: Attempts,
        sizes: Mapping[str, int],
        wrap: Callable[[Schedule], Any],
        unwrap: Callable[[Any], Schedule],
    ) -> None:
        self._attempts, self._sizes, self._wrap, self._unwrap = attempts, sizes, wrap, unwrap
        self._measurer, self._checker = Worker("ynnviz measuring"), Worker("ynnviz checking")
        self._lock, self._still = threading.RLock(), Still()
        self._focus: str | None = None
        self._page = self._page_of(attempts.present)
        self._focus = self._page.shown.stages_in(self._page.kernel)[-1]
        super().__init__()
        self.on_msg(self._receive)
        self._refresh()

    @property
    def schedule(self) -> Any:
        """The schedule on show. Setting it to another of the same graph adds that as an attempt."""
        return self._wrap(self._attempts.present.schedule)

    @schedule.setter
    def schedule(self, schedule: Any) -> None:
        engine = self._unwrap(schedule)
        with self._lock:
            self._attempts.add(engine, self._attempts.present)
            self._refresh()

    @property
    def attempts(self) -> list[Any]:
        """Every schedule tried so far, oldest first."""
        return [self._wrap(attempt.schedule) for attempt in self._attempts.all]

    def undo(self) -> None:
        """Go back to the attempt that the present one was made from."""
        with self._lock:
            self._attempts.undo()
            self._refresh()

    def wait(self) -> None:
        """Return once every attempt has been measured."""
        self._measurer.wait()

    def _page_of(self, attempt: Attempt) -> EditorPage:
        measurement = attempt.outcome.measurement if attempt.outcome else None
        shown = ShownSchedule(
            attempt.schedule, self._sizes, self._attempts.threads, measurement, is_editable=True
        )
        return EditorPage(shown, self._focus)

    def _refresh(self) -> None:
        """Draw the present attempt, and measure any that are waiting."""
        with self._lock:
            attempts, present = self._attempts, self._attempts.present
            self._page = self._page_of(present)
            self.view = {
                "attempt": present.number,
                "picture": self._page.html,
                "python": edits_as_python(present.schedule),
                "strip": strip_html(attempts),
                "verdict": verdict(attempts),
                "isWrong": bool(present.failure or (present.outcome and not present.outcome.agrees)),
                "isMeasured": not present.is_waiting,
                "canUndo": present.parent is not None,
                "hideStill": self._still.style,
            }
            if self._still.is_shown:
                self._still.update(self._still_html(), self._page.svg)
            if attempts.next_to_measure():
                self._measurer.submit(self._measure)

    def _measure(self) -> None:
        """On the worker's thread. Drawing the outcome starts the next measurement."""
        if (attempt := self._attempts.next_to_measure()) is None:
            return
        try:
            self._attempts.measure(attempt)
        except Exception as error:
            attempt.failure = _in_words(error)
        try:
            self._refresh()
        except Exception as error:
            self.view = {**self.view, "verdict": _in_words(error), "isWrong": True, "isMeasured": True}

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        """Jupyter hides what a callback raises in its log, so every failure is sent to the page."""
        try:
            with self._lock:
                answer = {"value": self._answer(message["request"], message["ticket"])}
        except (Exception, KeyboardInterrupt) as error:
            answer = {"error": _in_words(error)}
        self.send({"ticket": message["ticket"], **answer})

    def _answer(self, request: Mapping[str, Any], ticket: str) -> Any:
        """A request names the attempt that was on show when the user began it."""
        base = self._attempts.all[request["attempt"]]
        page = self._page if base is self._attempts.present else self._page_of(base)
        match request:
            case {"menu": str(key)}:
                return self._menu(page, key, ticket)
            case {"preview": str(key), "entry": int(entry), "size": int(size)}:
                schedule = page.offers(key)[entry].taken(base.schedule, size)
                return self._page_of(Attempt(base.number, schedule, None)).html
            case {"drag": str(key)}:
                return page.drops(key)
            case {"film": _}:
                return page.film()
            case {"choose": str(key), "entry": int(entry), "size": int(size)}:
                self._take(page.offers(key)[entry], size, base, page.stage_of(key))
            case {"drop": str(key), "into": str(loop)}:
                self._take(page.drop(key, loop), None, base, page.stage_of(loop))
            case {"open": str(key)}:
                self._focus = page.stage_of(key)
            case {"visit": int(number)}:
                self._attempts.present = self._attempts.all[number]
            case {"undo": _}:
                self._attempts.undo()
            case _:
                raise ArgumentError(f"the editor has no request {request!r}.")
        self._refresh()
        return None

    def _take(self, offer: Offer, size: int | None, base: Attempt, focus: str) -> None:
        self._attempts.add(offer.taken(base.schedule, size), base)
        self._focus = focus

    def _menu(self, page: EditorPage, key: str, ticket: str) -> dict[str, Any]:
        offers, is_quick = page.offers(key), len(page.shown.schedule.stages) <= _QUICKLY_PLANNED
        entries = [page.entry(offer, is_quick or not offer.replans) for offer in offers]

        def check_the_rest() -> None:
            for number, offer in enumerate(offers):
                if offer.replans and not self._checker.is_overtaken:
                    self.send({"menu": ticket, "entry": number, "problem": page.entry(offer)["problem"]})

        if not is_quick:
            self._checker.submit(check_the_rest)
        return {"title": page.title(key), "entries": entries}

    def _still_html(self) -> str:
        texts = f"<p>{escape(self.view['verdict'])}</p><pre>{escape(self.view['python'])}</pre>"
        return f'<section class="yv-view">{self._page.html}{texts}</section>'

    def _ipython_display_(self) -> None:
        """The cell lasts until the first measurement ends, so that the next cell does not disturb it."""
        with self._lock:
            self._still.show(self, self._still_html(), self._page.svg)
        self.wait()

    def __repr__(self) -> str:
        return f"<Schedule editor with {style.plural(len(self._attempts.all), 'attempt')}>"


def _in_words(error: BaseException) -> str:
    return style.printable(str(error) if isinstance(error, Error) else repr(error))
