"""A slider through the steps of a kernel's lowering."""

from __future__ import annotations

from ipywidgets import HTML, SelectionSlider

from ynnviz.views import markup
from ynnviz.views.schedule.lowering import LoweringView
from ynnviz.widgets.still import BoxWithStill


class LoweringSlider(BoxWithStill):
    def __init__(self, lowering: LoweringView) -> None:
        self._lowering, self._view = lowering, HTML()
        self._slider = SelectionSlider(options=lowering.names, description="step", layout={"width": "520px"})
        super().__init__([self._slider, self._view])
        self._slider.observe(self._show, "index")
        self._show(None)

    def still(self) -> str:
        return self._lowering.step_html(self._slider.index)

    def _show(self, _: object) -> None:
        self._view.value = markup.styled(self.still())
        self.update_still()
