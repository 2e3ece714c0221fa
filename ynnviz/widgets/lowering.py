"""A slider through the steps of a kernel's lowering."""

from __future__ import annotations

from ipywidgets import HTML, SelectionSlider, VBox

from ynnviz.views import markup
from ynnviz.views.schedule.lowering import LoweringView


def lowering_slider(lowering: LoweringView) -> VBox:
    slider = SelectionSlider(options=lowering.names, description="step", layout={"width": "520px"})
    view = HTML()

    def show(change: object = None) -> None:
        view.value = markup.styled(lowering.step_html(slider.index))

    slider.observe(show, "index")
    show()
    return VBox([slider, view])
