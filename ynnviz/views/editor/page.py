"""One attempt in the editor: its picture, and the menus and drops that its parts offer."""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any

from ynncore.editing.offers import Offer, Offers
from ynncore.errors import ArgumentError
from ynnviz.views import style
from ynnviz.views.editor.film import film_of
from ynnviz.views.markup import escape
from ynnviz.views.schedule.kernel.words import loop_name
from ynnviz.views.schedule.levels import levels_html
from ynnviz.views.schedule.opened import WIDTH, opened_kernels
from ynnviz.views.schedule.overview import Overview
from ynnviz.views.schedule.picture import drawing_html, on_a_slide, scoped
from ynnviz.views.schedule.pieces import key_of
from ynnviz.views.schedule.shown import ShownSchedule


class EditorPage:
    """The kernel that computes the stage `focus` is open. Parts go by their keys in the picture."""

    def __init__(self, shown: ShownSchedule, focus: str | None) -> None:
        self.shown = shown
        self.kernel = shown.highlight if focus is None else shown.kernel_with(focus)
        self._kernels = shown.opened_with(self.kernel)
        self._offers = Offers(shown.schedule, shown.labels, lambda stage: shown.facts(shown.kernel_of[stage]))
        self._opened = opened_kernels(shown, self._kernels)
        self._drawing = self._opened.drawn()

    @cached_property
    def html(self) -> str:
        shown = self.shown
        overview = Overview(shown, WIDTH, self.kernel, () if shown.is_small else self._kernels)
        heading = f'<div class="yv-heading"><b>Schedule</b><span>{escape(shown.caption)}</span></div>'
        opened = drawing_html(self._opened, self._drawing) + levels_html(shown, self._kernels)
        return heading + scoped(f'{drawing_html(overview.piece)}<div class="yv-opened">{opened}</div>')

    @property
    def svg(self) -> str:
        return on_a_slide(self.shown, self.kernel, self._opened).scene().svg()

    def film(self) -> dict[str, Any]:
        return film_of(self.shown, self._kernels, self._drawing)

    def stage_of(self, key: str) -> str:
        """The stage that a part belongs to. A box of the map stands for its kernel's last one."""
        match json.loads(key):
            case ["kernel", int(kernel)] if 0 <= kernel < len(self.shown.schedule.groups):
                return self.shown.stages_in(kernel)[-1]
            case ["stage" | "buffer" | "loop", str(stage), *_] if stage in self.shown.kernel_of:
                return stage
        raise ArgumentError(f"the picture has no part {key}.")

    def title(self, key: str) -> str:
        kind, _, *loop = json.loads(key)
        text = self.shown.text(self.stage_of(key))
        titles = {"loop": f"Loop {loop_name(''.join(loop))} of {text}", "buffer": f"Buffer of {text}"}
        return style.printable(titles.get(kind, text))

    def offers(self, key: str) -> list[Offer]:
        (kind, _, *loop), stage = json.loads(key), self.stage_of(key)
        if kind == "loop":
            return list(self._offers.for_loop(stage, *loop))
        return list(self._offers.for_buffer(stage) if kind == "buffer" else self._offers.for_stage(stage))

    def entry(self, offer: Offer, is_checked: bool = True) -> dict[str, Any]:
        """An offer as the script takes it. One that is not checked yet counts as legal."""
        problem = offer.problem(self.shown.schedule) if is_checked else None
        return {
            "text": style.printable(offer.text),
            "directive": offer.make(offer.size)[-1].name,
            "sizes": offer.sizes,
            "size": offer.size,
            "problem": problem and style.printable(self.shown.relabelled(problem)),
        }

    def drop(self, dragged: str, loop_key: str) -> Offer:
        return self._offers.moving(self.stage_of(dragged), self.stage_of(loop_key), json.loads(loop_key)[-1])

    def drops(self, dragged: str) -> dict[str, str | None]:
        """For each loop on show of another stage, why the dragged stage cannot go there, if it cannot."""
        moved, shown = self.stage_of(dragged), self.shown
        stages = [
            (kernel, name) for kernel in self._kernels for name in shown.stages_in(kernel) if name != moved
        ]
        loops = (
            loop for kernel, name in stages for loop in shown.facts(kernel).loops_of(name) if loop.cells > 1
        )
        keys = [key_of("loop", loop.stage, loop.name) for loop in loops]
        return {key: self.entry(self.drop(dragged, key))["problem"] for key in keys}
