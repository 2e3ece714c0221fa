"""What `inspect`, `explain` and `step` give: the debugger's data, with its pictures and widgets."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ynnviz.debug.explain import explanation, inspection
from ynnviz.debug.run import snapshot, stepping
from ynnviz.views.debug.explanation import draw_explanation
from ynnviz.views.debug.inspection import draw_inspection
from ynnviz.views.debug.stepping import draw_paused
from ynnviz.views.debug.tensor import draw_contents
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report

if TYPE_CHECKING:
    from ynnviz.widgets.explain import ElementExplorer

_FUSION_NOTE = "the runtime never stores it, so looking changed the fusion"


class Snapshot(snapshot.Snapshot, Report):
    def draw(self) -> Picture:
        """The channels as images, and the histogram with the quantization range over it."""
        axis = self.channel_axis if self.storage else max(self.ndim - 1, 0)
        picture = draw_contents(self.name or "Tensor", np.asarray(self), self.encoding, axis)
        return (
            replace(picture, caption=f"{picture.caption} · {_FUSION_NOTE}")
            if self.changed_fusion
            else picture
        )

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        """A reshaped or transposed view is no longer the named tensor, so it shows as text."""
        return super()._repr_mimebundle_() if self.storage else {"text/plain": repr(self)}


class Explanation(explanation.Explanation, Report):
    def draw(self) -> Page:
        """The cells that were read, the arithmetic and the receptive field."""
        return draw_explanation(self)

    def explore(self) -> ElementExplorer:
        """A widget in which a click on another cell explains that one."""
        from ynnviz.widgets.explain import ElementExplorer

        return ElementExplorer(self.run, self.tensor, self.index)


class Inspection(inspection.Inspection[Snapshot, Explanation], Report):
    snapshot_type, explanation_type = Snapshot, Explanation

    def draw(self) -> Page:
        """Each tensor's range and shares, after the cause of any NaN or infinity."""
        return draw_inspection(self)

    def explore(self, name: str | None = None) -> ElementExplorer:
        """A widget in which a click on a cell of any tensor explains it."""
        from ynnviz.widgets.explain import ElementExplorer

        if name is None and (nonfinite := self.explain_nonfinite()) is not None:
            return ElementExplorer(self.run, nonfinite.tensor, nonfinite.index)
        name = next(iter(self.run.graph.outputs)) if name is None else name
        return ElementExplorer(self.run, self.run.graph.lookup.tensor(name))


class Stepper(stepping.Stepper[Snapshot], Report):
    snapshot_type = Snapshot

    def draw(self) -> Picture:
        """The graph, with what has run and what is live."""
        return draw_paused(self)
