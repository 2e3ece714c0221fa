"""Controls over a function of the user's, whose last picture stays in the saved notebook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar

import ipywidgets
from IPython.display import display
from IPython.utils.capture import RichOutput, capture_output

from ynnviz.views.markup import escape
from ynnviz.widgets.still import BoxWithStill

Function = TypeVar("Function", bound=Callable[..., Any])


def interact(**controls: Any) -> Callable[[Function], Function]:
    """Like `ipywidgets.interact` as a decorator, but a notebook with no kernel still shows the picture."""

    def show(function: Function) -> Function:
        widget = vars(function)["widget"] = Controls(function, controls)
        display(widget)  # type: ignore[no-untyped-call]
        return function

    return show


class Controls(BoxWithStill, ipywidgets.interactive):  # type: ignore[misc]
    """The still has what the function printed, displayed and returned when it was last called."""

    def __init__(self, function: Callable[..., Any], controls: Mapping[str, Any]) -> None:
        self._shown: str | None = None

        @wraps(function)
        def recorded(**values: Any) -> None:
            self._shown = ""
            with capture_output() as captured:
                if (result := function(**values)) is not None:
                    display(result)  # type: ignore[no-untyped-call]
            outputs = _last_versions(captured.outputs)
            print(captured.stdout, end="")
            print(captured.stderr, end="", file=sys.stderr)
            for output in outputs:
                display(output.data, raw=True, metadata=output.metadata)  # type: ignore[no-untyped-call]
            settings = ", ".join(f"{name} = {value}" for name, value in values.items())
            parts = [f'<p class="yv-note">{escape(settings)}</p>', _as_html({"text/plain": captured.stdout})]
            self._shown = "".join(parts + [_as_html(output.data) for output in outputs])

        super().__init__(recorded, **controls)

    def update(self, *changes: Any) -> None:
        super().update(*changes)
        self.update_still()

    def still(self) -> str:
        if self._shown is None:  # ipywidgets 7 leaves the first call to a way of displaying that is not used.
            self.update()
        return self._shown or ""


def _last_versions(outputs: Sequence[RichOutput]) -> list[RichOutput]:
    """An output that was updated in place, such as a progress bar, is captured once for each update."""
    by_id = {output.transient.get("display_id", place): output for place, output in enumerate(outputs)}
    return [output for output in by_id.values() if any(output.data.values())]


def _as_html(bundle: Mapping[str, str]) -> str:
    if "image/png" in bundle:
        return f'<img alt="drawing" src="data:image/png;base64,{bundle["image/png"]}">'
    text = bundle.get("text/plain", "")
    return bundle.get("text/html") or (f"<pre>{escape(text)}</pre>" if text else "")
