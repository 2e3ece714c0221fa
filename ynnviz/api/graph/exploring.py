"""The part of `Graph` that opens it in the explorer."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from ynncore.errors import ArgumentError
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.sizes import checked_sizes, stand_in_sizes
from ynnviz.api.common.base import GraphBase
from ynnviz.api.common.feeding import merged_feeds

if TYPE_CHECKING:
    from ynnviz.api.results.profile import Profile
    from ynnviz.views.picture import Picture
    from ynnviz.widgets.explorer import Explorer


class Exploring(GraphBase):
    def explore(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> Explorer:
        """The explorer, with nothing compiled until you press Measure. Without inputs, it makes some up.

        >>> explorer = yv.zoo.small_cnn().explore()
        >>> explorer.selection = "stem"
        >>> explorer.selection
        ['stem']
        """
        from ynnviz.api.results.profile import open_explorer

        given, sizes = merged_feeds(feeds, named), stand_in_sizes(self.engine)
        inputs = (
            {name: array.copy() for name, array in as_inputs(self.engine, given).items()} if given else {}
        )
        if inputs:
            sizes |= bind_sizes(self.engine, {name: array.shape for name, array in inputs.items()})
        return open_explorer(self.engine, inputs, sizes, ())

    def load_profile(self, path: str | PathLike[str], sizes: Mapping[str, int] | None = None) -> Profile:
        """ONNX Runtime's profile JSON, or the output of LiteRT's `benchmark_model`, laid over this graph.

        `sizes` gives the symbols' values, where the file does not. The result's `unmatched` lists the
        kernels that stand for no operator here.
        """
        from ynncore.performance.measurement import Measurement
        from ynnviz.api.results.profile import Profile
        from ynnviz.formats.profiles import load_profile

        found = load_profile(self.engine, path, {} if sizes is None else checked_sizes(self.engine, sizes))
        return Profile.of(Measurement(found.profile, device=found.runtime, statistic=found.statistic))

    def difference(self, baseline: GraphBase) -> Picture:
        """This graph, coloured by how each operator differs from the one of its name in `baseline`.

        >>> x = yv.input("x", (1, 8))
        >>> yv.Graph(y=x.dense(4).relu()).difference(yv.Graph(y=x.dense(2)))
        <Change in the graph: 1 added · 1 other types>
        """
        from ynnviz.views.profile.difference import draw_graph_difference

        if not isinstance(baseline, GraphBase):
            raise ArgumentError(f"difference takes another Graph, not {type(baseline).__name__}.")
        return draw_graph_difference(self.engine, baseline.engine)
