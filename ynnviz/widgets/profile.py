"""The live profile: sliders for the symbolic sizes and the threads, and charts that follow them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import ipywidgets
import numpy as np
from ynncore.runtime.runtime import Runtime

from ynncore.errors import Error
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.runtime.profile import Profile
from ynncore.target.cpu import usable_cores
from ynnviz.views import markup, style
from ynnviz.views.profile import draw_profile
from ynnviz.widgets.canvas import Canvas

_REMEMBERED = 3


class ProfileExplorer(ipywidgets.VBox):  # type: ignore[misc]
    """Moving a slider runs the network again, on the same kernels.

    `sizes` maps each symbol to its slider, and `threads` is a slider too. `profiles` holds every
    measurement so far, and `error` is why the last one failed, or None.
    """

    def __init__(self, runtime: Runtime, feeds: Mapping[str, Data], profile: Profile) -> None:
        self._runtime, self._feeds = runtime, feeds
        self.profiles = [profile]
        self.error: str | None = None
        self.sizes = {
            name: self._slider(name, size, max(2 * size, 8)) for name, size in profile.sizes.items()
        }
        self.threads = self._slider("threads", profile.threads, max(profile.threads, usable_cores(), 2))
        self._status = ipywidgets.HTML()
        self._canvas = Canvas(html=draw_profile(profile).html)
        again = ipywidgets.Button(description="Measure again")
        again.on_click(self._measure)
        controls = ipywidgets.HBox(
            [*self.sizes.values(), self.threads, again], layout={"flex_flow": "row wrap"}
        )
        super().__init__([controls, self._status, self._canvas])
        self._say("Move a slider to run the network again. Click a bar to find its operators.")

    def _slider(self, name: str, value: int, most: int) -> Any:
        label = style.shorten(name, 20)
        slider = ipywidgets.IntSlider(value, min(value, 1), most, description=label, continuous_update=False)
        slider.style.description_width = "initial"
        slider.layout.width = "235px"
        slider.observe(self._measure, "value")
        return slider

    def _measure(self, _: object) -> None:
        self._say("Measuring…")
        sizes = {name: slider.value for name, slider in self.sizes.items()}
        try:
            feeds = {
                name: resized(self._feeds[name], [resolve(extent, sizes) for extent in value.shape])
                for name, value in self._runtime.graph.inputs.items()
            }
            profile = self._runtime.with_threads(self.threads.value).profile(feeds)
            self._canvas.html = draw_profile(profile).html
        except (Exception, KeyboardInterrupt) as error:  # Jupyter hides what a callback raises in its log.
            self.error = str(error) if isinstance(error, Error) else repr(error)
            self._say(f"{self.error}\nThe charts still show the last run that worked.", "yv-error")
        else:
            self.error = None
            self._say("Earlier: " + "; ".join(map(_summary, self.profiles[: -_REMEMBERED - 1 : -1])))
            self.profiles.append(profile)

    def _say(self, text: str, role: str = "yv-note") -> None:
        self._status.value = markup.styled(f'<div class="{role}">{markup.escape(text)}</div>')


def resized(array: Data, shape: list[int]) -> Data:
    """The array cropped or tiled to `shape`, so that it holds only values that the user gave."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, extent in enumerate(shape):
        if extent != array.shape[axis]:
            array = array.take(np.arange(extent), axis, mode="wrap")
    return array


def _summary(profile: Profile) -> str:
    settings = [f"{name} = {size}" for name, size in profile.sizes.items()]
    settings.append(style.plural(profile.threads, "thread"))
    return f"{style.duration(profile.total.median_ns)} ({', '.join(settings)})"
