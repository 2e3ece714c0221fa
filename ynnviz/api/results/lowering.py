"""The `Lowering` class."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ynnviz.views.schedule.lowering import LoweringView

if TYPE_CHECKING:
    from ipywidgets import VBox


class Lowering(LoweringView):
    """The steps of one kernel, by position or name. It draws itself, and `explore` gives a slider."""

    def explore(self) -> VBox:
        """A widget whose slider goes through the steps."""
        from ynnviz.widgets.lowering import LoweringSlider

        return LoweringSlider(self)
