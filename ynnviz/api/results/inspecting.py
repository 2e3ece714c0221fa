"""The debugger's results that open a widget."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ynnviz.debug.explain import explanation, inspection
from ynnviz.debug.run.run import value_named

if TYPE_CHECKING:
    from ynnviz.widgets.explain import ElementExplorer


class Explanation(explanation.Explanation):
    def explore(self) -> ElementExplorer:
        """A widget in which a click on another cell explains that one."""
        from ynnviz.widgets.explain import ElementExplorer

        return ElementExplorer(self.run, self.tensor, self.index)


class Inspection(inspection.Inspection):
    explanation_type = Explanation

    def explore(self, name: str | None = None) -> ElementExplorer:
        """A widget in which a click on a cell of any tensor explains it."""
        from ynnviz.widgets.explain import ElementExplorer

        if name is None and (nonfinite := self.explain_nonfinite()) is not None:
            return ElementExplorer(self.run, nonfinite.tensor, nonfinite.index)
        name = next(iter(self.run.graph.outputs)) if name is None else name
        return ElementExplorer(self.run, value_named(self.run.names, name))
