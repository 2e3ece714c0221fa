"""Explaining whichever cell is clicked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import anywidget
import ipywidgets
import traitlets

from ynncore.errors import Error
from ynncore.graph.node import Value
from ynncore.ops.composing.windows import Windowed
from ynncore.passes.stored_weights import static_values
from ynnviz.debug.compare.diagnose.edits import with_attributes
from ynnviz.debug.explain.explanation import Explanation
from ynnviz.debug.run.run import Run
from ynnviz.debug.run.storage import core_operator
from ynnviz.views import markup, style
from ynnviz.views.debug.cells import Target
from ynnviz.views.debug.explanation import explanation_page
from ynnviz.widgets.still import BoxWithStill

_SCRIPT = """
function render({ model, el }) {
  el.classList.add("ynnviz", "tex2jax_ignore", "mathjax_ignore");
  const show = () => { el.innerHTML = model.get("html"); };
  el.addEventListener("click", (event) => {
    const cell = [...el.querySelectorAll(".yv-cell")].indexOf(event.target.closest(".yv-cell"));
    // The first click of a double click draws another page, on which the second means something else.
    if (cell >= 0 && event.detail < 2) model.send({ cell, page: el.firstElementChild.dataset.page });
  });
  model.on("change:html", show);
  show();
}
export default { render };
"""
_AS_AUTHORED = "as it is"
_STEPS = (1, 2, 3, 4)


class _Place(NamedTuple):
    """What Back returns to. `changes` are the attributes that the controls had set."""

    value: Value
    element: tuple[int, ...] | None
    changes: Mapping[str, Any]


def _setting(steps: tuple[int, ...]) -> int | tuple[int, ...]:
    """Steps that are the same on every axis are one number."""
    return steps[0] if len(set(steps)) == 1 else steps


class CellCanvas(anywidget.AnyWidget):
    """Shows `html`, and sends {"cell": n, "page": which page it showed} when its nth cell is clicked."""

    html = traitlets.Unicode().tag(sync=True)
    _css = markup.asset("views.css") + ".yv-cell { cursor: pointer } .yv-cell:hover rect { stroke: #2f8fd0 }"
    _esm = _SCRIPT


class ElementExplorer(BoxWithStill):
    """A click on a result's cell explains it, and a click on an operand's follows it upstream.

    `explanation` is what is shown. `stride`, `dilation` and `padding` change a copy of a windowed operator.
    """

    def __init__(self, run: Run, value: Value, index: tuple[int, ...] | None = None) -> None:
        self._run, self._value, self._is_busy = run, value, False
        self._trail: list[_Place] = []
        self._page = 0
        self._targets: list[Target] = []
        self.explanation: Explanation | None = None
        graph, weights = run.graph, static_values(run.graph)
        names = [
            name
            for v, name in graph.value_names.items()
            if v not in weights and v.producer not in graph.blocked
        ]
        self._options = {style.printable(name): name for name in names}
        self.tensor = ipywidgets.Dropdown(options=self._options, value=None, description="tensor")
        self.back = ipywidgets.Button(description="Back", layout={"width": "70px"})
        self.stride = ipywidgets.SelectionSlider(
            options=_STEPS, description="stride", continuous_update=False
        )
        self.dilation = ipywidgets.SelectionSlider(
            options=_STEPS, description="dilation", continuous_update=False
        )
        self.padding = ipywidgets.Dropdown(
            options=[_AS_AUTHORED, "valid", "same", "same_lower"], description="padding"
        )
        row = {"flex_flow": "row wrap"}
        self.position = ipywidgets.HBox(layout=row)
        self._geometry = ipywidgets.HBox([self.stride, self.dilation, self.padding], layout=row)
        self._changes: dict[str, Any] = {}
        self.canvas = CellCanvas()
        self.canvas.on_msg(lambda _, message, __: self._receive(message))
        self.tensor.observe(self._choose, "value")
        self.back.on_click(lambda _: self._go(*self._trail.pop()))
        for control in self._geometry.children:
            control.observe(self._reshape, "value")
        top = ipywidgets.HBox([self.back, self.tensor, self.position], layout=row)
        super().__init__([top, self._geometry, self.canvas])
        self._go(value, index, {})
        self.canvas.observe(lambda _: self.update_still(), "html")

    def still(self) -> str:
        return str(self.canvas.html)

    def show(self, value: Value, index: tuple[int, ...] | None = None) -> None:
        """Explain an element of another tensor: by default its first."""
        self._trail.append(_Place(self._value, self._index(), self._changes))
        self._go(value, index, {})

    def _receive(self, message: Mapping[str, Any]) -> None:
        """A click on a page that has since been replaced counts cells that are no longer there."""
        if message.get("page") == str(self._page):
            self.click(message["cell"])

    def click(self, cell: int) -> None:
        if self.explanation is not None and 0 <= cell < len(self._targets):
            value, index = self._targets[cell]
            if value is self.explanation.tensor:
                self._draw(index)
            else:
                self.show(self._run.names[self.explanation.run.graph.value_names[value]], index)

    def _index(self) -> tuple[int, ...]:
        return tuple(box.value for box in self.position.children)

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Controls that are set here do not call back."""
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    def _go(self, value: Value, index: tuple[int, ...] | None, changes: Mapping[str, Any]) -> None:
        self._value, self._changes = value, dict(changes)
        operator = value.producer and core_operator(value.producer)
        with self._quietly():
            name = self._run.graph.value_names[value]
            self.tensor.value = name if name in self._options.values() else None
            self.back.disabled = not self._trail
            self._geometry.layout.display = None if isinstance(operator, Windowed) else "none"
            if isinstance(operator, Windowed):
                for slider, attribute in ((self.stride, "strides"), (self.dilation, "dilations")):
                    authored = getattr(operator, attribute)
                    options = dict.fromkeys((*_STEPS, _setting(authored)))
                    slider.options = [(str(option), option) for option in options]
                    slider.value = _setting(changes.get(attribute, authored))
                self.padding.value = changes.get("padding", _AS_AUTHORED)
            for box in self.position.children:
                box.close()
            self.position.children = [self._position_box(axis) for axis in range(value.rank)]
        self._draw(index or (0,) * value.rank)

    def _position_box(self, axis: int) -> ipywidgets.BoundedIntText:
        box = ipywidgets.BoundedIntText(description="" if axis else "index", tooltip=f"axis {axis}")
        box.layout.width = "70px" if axis else "160px"
        box.observe(self._move, "value")
        return box

    def _choose(self, change: Any) -> None:
        if not self._is_busy:
            self.show(self._run.names[change["new"]])

    def _move(self, _: object) -> None:
        if not self._is_busy:
            self._draw(self._index())

    def _reshape(self, change: Any) -> None:
        if self._is_busy:
            return
        if change["owner"] is not self.padding:
            attribute = "strides" if change["owner"] is self.stride else "dilations"
            steps = change["new"]
            self._changes[attribute] = (
                steps if isinstance(steps, tuple) else (steps,) * (self._value.rank - 2)
            )
        elif change["new"] == _AS_AUTHORED:
            del self._changes["padding"]
        else:
            self._changes["padding"] = change["new"]
        self._draw(self._index())

    def _draw(self, index: tuple[int, ...]) -> None:
        run, value = self._run, self._value
        try:
            if self._changes:
                graph, value = with_attributes(run.graph, value, self._changes)
                run = run.derived(graph)
            with self._quietly():
                for box, at, extent in zip(self.position.children, index, run.shape(value), strict=True):
                    box.max = max(extent - 1, 0)
                    box.value = at
            self.explanation = Explanation(run, value, self._index())
            page, self._targets = explanation_page(self.explanation, follow=False)
            self._page += 1
            self.canvas.html = f'<div data-page="{self._page}">{page.html}</div>'
        except Error as error:  # Jupyter hides what a callback raises in its log.
            self.explanation = None
            self.canvas.html = f'<div class="yv-error">{markup.escape(str(error))}</div>'
