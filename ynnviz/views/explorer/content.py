"""Everything that one explorer can show, as parts that are made when they are first asked for."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ynncore.errors import ArgumentError, Error, UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ops.control.operators import nodes_inside
from ynncore.passes.driver import optimize
from ynncore.passes.history import History
from ynncore.performance.measurement import Measurement
from ynncore.performance.memory_use import constant_bytes, memory_use
from ynncore.runtime.executable import input_symbols
from ynncore.schedule.schedule import make_schedule
from ynncore.stages.node_work import node_bytes, node_flops
from ynnviz.views import style
from ynnviz.views.explorer import colourings, forms
from ynnviz.views.explorer.details import node_html, rewrites_by_node
from ynnviz.views.explorer.formulas import FormulaTable
from ynnviz.views.explorer.levels import Levels
from ynnviz.views.explorer.loops import loops_tab
from ynnviz.views.explorer.panes import Panes, note
from ynnviz.views.explorer.parts import part_trees, source_lines
from ynnviz.views.graph.drawing import draw_graph, summary
from ynnviz.views.markup import NodeIds
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.profile.charts import draw_roofline, draw_spread
from ynnviz.views.profile.findings import find
from ynnviz.views.profile.pictures import draw_ranking, draw_roles, headlines
from ynnviz.views.schedule.memory import draw_memory, labelled
from ynnviz.views.schedule.picture import kernel_html
from ynnviz.views.schedule.shown import ShownSchedule

Key = Sequence[Any]
"""A part's kind and its arguments, such as ["level", "authored", 3]."""

_STEPS = 32
_PANES = ("timeline", "findings", "roofline", "unmatched", "memory", "error", "residences")
_BUILT_IN = {
    "operator type": colourings.by_family,
    "element type": colourings.by_element_type,
    "sparsity": colourings.by_sparsity,
}


class Content:
    """`measurements` are of `graph` or of graphs derived from it. `overlays` are further colourings.

    `errors` gives the colouring by error, for a measurement at another precision.
    """

    def __init__(
        self,
        graph: Graph,
        sizes: Mapping[str, int],
        measurements: Sequence[Measurement] = (),
        title: str = "",
    ) -> None:
        inner = (name for node in nodes_inside(graph.nodes) for name in node.signature.binds)
        sizes = {**dict.fromkeys(sorted({*graph.data_sizes, *inner} - sizes.keys()), 1), **sizes}
        self.graph, self.sizes, self.title = graph, dict(sizes), title or "Explorer"
        self.measurements = list(measurements)
        self.overlays: dict[str, colourings.Colouring] = {}
        self.errors: Callable[[Measurement], colourings.Colouring] | None = None
        self.largest = {name: max(4 * size, 8) for name, size in sizes.items()}
        self._levels: dict[str, Levels] = {}
        self._schedules: dict[int | None, ShownSchedule] = {}

    def overview(self) -> dict[str, Any]:
        """What the script needs before anything else, and which never changes."""
        heat = [style.heat(step / _STEPS) for step in range(_STEPS + 1)]
        diverging = [style.diverging(2 * step / _STEPS - 1) for step in range(_STEPS + 1)]
        ramps = {"heat": heat, "diverging": diverging, "none": [style.NEUTRAL]}
        first = [("level", "authored", index) for index in self._form("authored").first_open()]
        return {
            "caption": summary(self.graph),
            "sliders": {name: self.largest[name] for name in input_symbols(self.graph)},
            "hasLines": any(node.source.line for node in self.graph.nodes),
            "ramps": {name: [(fill, style.ink_on(fill)) for fill in fills] for name, fills in ramps.items()},
            "work": self._work(),
            "parts": self._parts([("form", "authored"), ("colouring", "operator type"), ("parts",), *first]),
        }

    def run(self, measurement: Measurement) -> dict[str, Any]:
        return Panes(self.graph, measurement).summary()

    def still(self, run: int | None) -> Page | Picture:
        """What a saved notebook keeps of the explorer."""
        if run is None:
            return draw_graph(self.graph)
        measurement = self.measurements[run]
        pictures = (draw_roles(measurement), draw_ranking(measurement.profile, measurement.statistic))
        return Page("Profile", pictures if measurement.profile.kernels else (), tuple(headlines(measurement)))

    def colour_names(self) -> list[str]:
        timed = ["time", "change in time"][: len(self.measurements)]
        errors = ["error"] if any(run.precision for run in self.measurements) else []
        return list(dict.fromkeys((*timed, "FLOPs", "bytes", *_BUILT_IN, *errors, *self.overlays)))

    def every_part(self) -> dict[str, Any]:
        """All parts, for a page that has no kernel to ask."""
        keys: list[Key] = [("details", index) for index in range(len(self.graph.nodes))]
        keys += [("lines",), *(("colouring", name) for name in _BUILT_IN)]
        for name in forms.FORMS:
            keys.append(("form", name))
            keys += [("level", name, index) for index in range(len(self._form(name).groups))]
        for run in range(len(self.measurements)):
            keys += [(kind, run) for kind in _PANES]
        keys += [("spread", len(self.measurements))] if self.measurements else []
        parts = self._parts(keys)
        scheduled: Sequence[int | None] = range(len(self.measurements)) or [None]
        for each in scheduled:
            parts |= self._parts([("loops", each)])
            kernels = self._schedules[each].schedule.groups if each in self._schedules else ()
            parts |= self._parts([("kernel", each, kernel) for kernel in range(len(kernels))])
        return parts

    def _parts(self, keys: Sequence[Key]) -> dict[str, Any]:
        return {json.dumps(key, separators=(",", ":")): self.answer(key) for key in keys}

    def answer(self, key: Key) -> dict[str, Any]:
        """The part as {"value": ...}, or why there is none as {"error": ...}."""
        try:
            return {"value": self._part(key)}
        except Error as error:
            return {"error": str(error)}

    def _part(self, key: Key) -> Any:
        match key:
            case ["form", str(name)] if name in forms.FORMS:
                return self._form(name).index()
            case ["level", str(name), int(index)] if name in forms.FORMS:
                return self._form(name).draw(index)
            case ["parts"]:
                return part_trees(self.graph)
            case ["lines"]:
                return source_lines(self.graph)
            case ["details", int(index)]:
                node = self.graph.nodes[index]
                return node_html(self.graph, node, self._rewrites[node])
            case ["colouring", str(name)] if name in _BUILT_IN:
                return _BUILT_IN[name](self.graph)
            case ["spread", int(count)]:
                runs = enumerate(self.measurements[:count], 1)
                return draw_spread([(f"run {number}", run.profile) for number, run in runs]).html
            case ["loops", int() | None as run]:
                tab = loops_tab(self.graph, self._shown_schedule(run))
                return tab | {"html": self._relinked(run, tab["html"])}
            case ["kernel", int() | None as run, int(kernel)]:
                return self._relinked(run, kernel_html(self._shown_schedule(run), kernel))
            case [str(kind), int(run), *sizes] if kind in _PANES:
                return self._pane(kind, self.measurements[run], sizes[0] if sizes else None)
        raise ArgumentError(f"the explorer has no part {key!r}.")

    def _pane(self, kind: str, measurement: Measurement, sizes: Mapping[str, int] | None) -> Any:
        panes, runtime, profile = Panes(self.graph, measurement), measurement.runtime, measurement.profile
        if kind == "timeline":
            return panes.timeline()
        if kind == "residences":
            return panes.residences()
        if kind == "unmatched":
            return panes.unmatched()
        if kind == "findings":
            return panes.findings(find(measurement))
        if kind == "error":
            errors = self.errors if measurement.precision else None
            return errors(measurement) if errors else colourings.by_number(self.graph, {})
        if runtime is None:
            return note(f"{measurement.device} wrote this profile, and it holds only times.")
        if kind == "memory":
            plan = runtime.memory_for(sizes or profile.sizes)
            use = memory_use(runtime, plan, sizes or profile.sizes)
            return panes.relinked(draw_memory(labelled(plan, runtime.schedule), profile.graph, use).html)
        return panes.relinked(draw_roofline(measurement).html)

    def _form(self, name: str) -> Levels:
        if name not in self._levels:
            if name == "optimized":
                form = forms.optimized_form(self._history)
            else:
                form = (forms.authored_form if name == "authored" else forms.decomposed_form)(self.graph)
            self._levels[name] = Levels(form, self.graph, self.largest)
        return self._levels[name]

    def _work(self) -> dict[str, Any]:
        """The authored nodes with their work, the conditions on the sizes, and each computed value's life."""
        graph, formulas, ids = self.graph, FormulaTable(), NodeIds(self.graph)
        weights = constant_bytes(graph)
        nodes = [
            {
                "name": style.printable(name),
                "label": style.printable(node.operator.label),
                "type": formulas.type_index(node.outputs[0].type),
                "flops": formulas(node_flops(node)),
                "bytes": formulas(node_bytes(node)),
                "weights": weights.get(node, 0),
                "producers": sorted(set(ids(value.producer for value in node.inputs if value.producer))),
            }
            for node, name in graph.node_names.items()
        ]
        checks = {
            check.condition: style.printable(f"{graph.describe(node)}: {check.message}")
            for node in reversed(graph.nodes)
            for check in node.signature.checks
        }
        outputs, end = set(graph.outputs.values()), len(nodes) - 1
        lives = [
            [
                formulas.type_index(value.type),
                max(ids([value.producer] if value.producer else []), default=0),
                end if value in outputs else max(ids(graph.consumers[value]), default=0),
            ]
            for value in graph.values
            if value.data is None
        ]
        conditions = [[formulas(condition), text] for condition, text in reversed(checks.items())]
        return {
            "nodes": nodes,
            "checks": conditions,
            "lives": lives,
            "rows": formulas.rows,
            "types": formulas.types,
        }

    @cached_property
    def _history(self) -> History:
        made = (run.schedule.history for run in self.measurements if run.schedule)
        return next((h for h in made if h.authored is self.graph and h.fuse), None) or optimize(self.graph)

    @cached_property
    def _rewrites(self) -> dict[Node, list[str]]:
        return rewrites_by_node(self._history)

    def _shown_schedule(self, run: int | None) -> ShownSchedule:
        """That of a run, with its times, or else the automatic one."""
        if run not in self._schedules:
            measurement = None if run is None else self.measurements[run]
            schedule = measurement.schedule if measurement else make_schedule(self.graph)
            if schedule is None:
                raise UnsupportedError("another runtime wrote this profile, and it holds only times.")
            self._schedules[run] = ShownSchedule(schedule, self.sizes, measurement=measurement)
        return self._schedules[run]

    def _relinked(self, run: int | None, html: str) -> str:
        return html if run is None else Panes(self.graph, self.measurements[run]).relinked(html)
