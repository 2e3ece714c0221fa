"""The `Profile` class."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ynncore.graph.feeds import as_inputs
from ynncore.runtime import profile as engine
from ynnviz.views.page import Page
from ynnviz.views.profile import draw_profile, profile_text

if TYPE_CHECKING:
    from ynncore.runtime.runtime import Runtime

    from ynnviz.widgets.profile import ProfileExplorer


class Profile:
    """Where the time went, over repeated runs after a warm-up. It draws itself, and prints as a table.

    >>> x = yv.input("x", (4, 64))
    >>> profile = yv.Graph(y=x.dense(8, name="head")).compile(threads=1).profile(x=np.ones((4, 64)))
    >>> profile.records()[0]["operators"]
    ['head']
    """

    def __init__(self, runtime: Runtime, feeds: Mapping[str, Any], data: engine.Profile) -> None:
        self.engine = data
        self._runtime = runtime
        self._feeds = {name: array.copy() for name, array in as_inputs(runtime.graph, feeds).items()}

    @property
    def total(self) -> engine.Spread:
        """A whole run, timed from Python: `median_ns`, and the quartiles `low_ns` and `high_ns`."""
        return self.engine.total

    @property
    def kernels(self) -> tuple[engine.KernelTime, ...]:
        """The kernels in running order, each with its `name`, `time` and `stages`."""
        return self.engine.kernels

    @property
    def timeline(self) -> tuple[engine.TimeSlice, ...]:
        """What each thread did, and when, in the run closest to the median."""
        return self.engine.timeline

    def records(self) -> list[dict[str, Any]]:
        """One plain dict per stage, in running order, ready for `pandas.DataFrame`."""
        names = self.engine.graph.node_names
        return [
            {
                "kernel": kernel.name,
                "stage": stage.name,
                "operators": [names[node] for node in stage.nodes],
                **vars(stage.time),
                "flops": stage.flops,
            }
            for kernel in self.kernels
            for stage in kernel.stages
        ]

    def draw(self) -> Page:
        """The page whose `pictures` are the ranking, the timeline and the graph coloured by time."""
        return self._page

    def save(self, path: str | PathLike[str]) -> None:
        """Write every chart as one offline .html page, or the ranking as .svg, .png or .pdf."""
        is_page = isinstance(path, str | PathLike) and Path(path).suffix.lower() == ".html"
        (self._page if is_page else self._page.pictures[0]).save(path)

    def explore(self) -> ProfileExplorer:
        """A live widget, in which sliders change the symbolic sizes and the threads and run it again."""
        from ynnviz.widgets.profile import ProfileExplorer

        return ProfileExplorer(self._runtime, self._feeds, self.engine)

    @cached_property
    def _page(self) -> Page:
        return draw_profile(self.engine)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {**self._page._repr_mimebundle_(), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return profile_text(self.engine)
