"""Stepping through the optimizer's rewrites."""

from __future__ import annotations

from collections.abc import Callable

import ipywidgets

from ynncore.errors import Error
from ynncore.passes.history import History
from ynnviz.views import markup, style
from ynnviz.views.graph.history import draw_history, draw_step
from ynnviz.widgets.canvas import Canvas
from ynnviz.widgets.still import BoxWithStill


class HistoryExplorer(BoxWithStill):
    """`step` is the slider that picks the rewrite shown in `canvas`.

    Choosing an operator's name in `operator` puts what `why_not` says of it in `answer`.
    """

    def __init__(self, history: History, why_not: Callable[[str], str]) -> None:
        self._history, self._why_not = history, why_not
        self._last = max(len(history.steps) - 1, 0)
        self.step = ipywidgets.IntSlider(0, 0, self._last, description="rewrite", continuous_update=False)
        self.step.disabled = not self._last
        self.previous, self.next = self._button("Previous", -1), self._button("Next", 1)
        names = [(style.shorten(name, 40), name) for name in history.authored.node_names.values()]
        self.operator = ipywidgets.Dropdown(options=names, value=None, description="why not?")
        self.answer = ipywidgets.HTML()
        self.canvas = Canvas()
        self.step.observe(self._show, "value")
        self.operator.observe(self._ask, "value")
        controls = [self.previous, self.next, self.step, self.operator]
        super().__init__(
            [ipywidgets.HBox(controls, layout={"flex_flow": "row wrap"}), self.answer, self.canvas]
        )
        self._show(None)
        self.canvas.observe(lambda _: self.update_still(), "html")

    def still(self) -> str:
        return str(self.canvas.html)

    def _button(self, label: str, offset: int) -> ipywidgets.Button:
        button = ipywidgets.Button(description=label, layout={"width": "90px"})
        button.on_click(lambda _: setattr(self.step, "value", self.step.value + offset))
        return button

    def _show(self, _: object) -> None:
        history, index = self._history, self.step.value
        self.previous.disabled, self.next.disabled = index == 0, index == self._last
        self.canvas.html = (draw_step(history, index) if history.steps else draw_history(history)).html

    def _ask(self, _: object) -> None:
        try:
            role, text = "yv-decision", self._why_not(self.operator.value)
        except Error as error:  # Jupyter hides what a callback raises in its log.
            role, text = "yv-error", str(error)
        lines = (f'<div class="{role}">{markup.escape(line)}</div>' for line in text.splitlines())
        self.answer.value = markup.styled("".join(lines))
