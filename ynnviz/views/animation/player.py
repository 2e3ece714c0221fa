"""A schedule in motion: what each thread reads and writes as the loops advance."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

from ynncore.analysis.loop_ranges import Box, ranges_of_sizes
from ynncore.counts import whole_number
from ynncore.errors import ArgumentError, ShapeError, UnsupportedError
from ynncore.graph.feeds import failed_checks
from ynncore.graph.graph import listing
from ynncore.graph.sizes import LARGEST_SIZE, checked_sizes
from ynncore.ir.loop_printer import lines_of
from ynncore.ir.stage import Array
from ynncore.lower.kernel import Kernel
from ynncore.reports.frames import ThreadFrame, frames_of
from ynncore.reports.labels import kernel_label, stage_labels
from ynncore.reports.short_names import code_names
from ynncore.reports.upstream import needed_regions
from ynncore.stages.plan import THREADS
from ynnviz.views import markup, style
from ynnviz.views.animation.marks import HELD, READ, marks_of
from ynnviz.views.animation.panels import MARGIN, WIDTH, PanelLayout
from ynnviz.views.device.lanes import clipped
from ynnviz.views.picture import Picture, save_as
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width

if TYPE_CHECKING:
    from ynncore.schedule.schedule import Schedule

_FRAMES = 400
_LINE = 16
_LINES_SHOWN = 24
_CHARACTERS = 110
_CHOICES = 40
"""Into how many parts, at most, each side of an output is cut for choosing a region with the mouse."""
_GIF_PIXELS = 500_000_000
_NEEDED = style.VERMILION


def animate(schedule: Schedule, sizes: Mapping[str, int] | None = None, threads: int = 2) -> Animation:
    """`sizes` gives symbolic dimensions their values. Those left out get the scheduler's typical ones."""
    threads = whole_number("an animation's threads", threads, 1, len(style.THREADS))
    chosen = schedule.program.sizes | checked_sizes(schedule.graph, {} if sizes is None else sizes)
    for name, size in chosen.items():
        whole_number(f"an animation's size {name!r}", size, 1, LARGEST_SIZE)
    if problems := failed_checks(schedule.graph, chosen):
        raise ShapeError(listing("give sizes= that fit the graph:", problems))
    return Animation(schedule, chosen, threads)


class Animation:
    """Plays in a notebook. `frames` holds each thread's step in each frame, as data."""

    def __init__(self, schedule: Schedule, sizes: Mapping[str, int], threads: int) -> None:
        self._schedule, self._sizes = schedule, ranges_of_sizes({**sizes, THREADS.name: threads})
        self.frames = frames_of(schedule.kernels, self._sizes, threads, _FRAMES)
        if not self.frames:
            raise ArgumentError("there is nothing to animate, since every output is empty.")
        self._threads = max(map(len, self.frames))
        self._layout = PanelLayout(schedule, self.frames, self._sizes)
        self._marks = marks_of(self.frames, self._layout)
        counts = style.plural(len(self), "frame"), style.plural(self._threads, "thread")
        self._caption = ", ".join((*counts, *(f"{name} = {size}" for name, size in sizes.items())))
        labels = stage_labels(schedule.pipeline)
        self._titles = [kernel_label(labels[stage.name] for stage in group) for group in schedule.groups]
        self._code = [
            _listing(kernel, title, code_names(schedule.graph, kernel, labels))
            for kernel, title in zip(schedule.kernels, self._titles, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.frames)

    def frame(self, number: int) -> Picture:
        """One frame as a still picture. Negative numbers count from the end."""
        if not isinstance(number, Integral) or not -len(self) <= number < len(self):
            raise ArgumentError(f"there are {len(self)} frames, counted from 0, so {number!r} is not one.")
        number %= len(self)
        return Picture.of_scene(self._still(number), f"Frame {number}", caption=self._caption)

    def regions(self, region: Any, output: str | None = None) -> dict[str, tuple[slice, ...]]:
        """The box of each input and stored stage that an output's region needs, as in `np.s_[2:4, 5]`."""
        needed = self._needed(*self._chosen(region, output))
        return {array.name: tuple(slice(r.start, r.stop) for r in box) for array, box in needed.items()}

    def upstream(self, region: Any, output: str | None = None) -> Picture:
        """A picture of `regions`."""
        array, box = self._chosen(region, output)
        panels = self._layout.panels
        shapes = [
            panels[each].rectangle(part, _NEEDED + ("e0" if each is array else "70"), _NEEDED)
            for each, part in self._needed(array, box).items()
        ]
        indices = ", ".join(f"{part.start}:{part.stop}" for part in box)
        return Picture.of_scene(
            self._panels(shapes), "Upstream", caption=f"what {array.name}[{indices}] needs"
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write an .html page that needs no network and no Python, or a .gif."""
        save_as(path, {".html": lambda: markup.document("Animation", self.html), ".gif": self._gif})

    @cached_property
    def html(self) -> str:
        """A fragment for `markup.styled` or `markup.document`. Without scripts it shows the middle frame."""
        poster, film = len(self) // 2, json.dumps(self._film(), separators=(",", ":"))
        lines = "".join(
            f'<div title="{markup.escape(line.strip()[:600])}">{markup.escape(clipped(line, 200))}</div>'
            for code in self._code
            for line in code
        )
        status = "".join(f"<div>{markup.escape(self._status(step))}</div>" for step in self.frames[poster])
        buttons = (("back", "Step back"), ("play", "Play"), ("step", "Step"))
        body = (
            f"<style>{markup.asset('player.css')}</style>"
            f'<div class="yv-player" data-film="{markup.escape(film)}">'
            '<div class="yv-controls">'
            + "".join(f'<button class="yv-{name}">{label}</button>' for name, label in buttons)
            + f'<input type="range" aria-label="Frame" min="0" max="{len(self) - 1}" value="0">'
            "<output></output></div>"
            f'<div class="yv-stage">{self._panels(self._lit(poster)).svg()}</div>'
            f'<div class="yv-status" style="min-height:{self._threads * 18}px">{status}</div>'
            f'<div class="yv-listing">{lines}</div></div><script>{markup.asset("player.js")}</script>'
        )
        caption = f"{self._caption}. Drag over an output to see what it needs."
        return replace(
            self.frame(poster), title="Animation", caption=caption, body=body, legend=self._legend
        ).html

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        still = self.frame(len(self) // 2).svg
        return {
            "text/html": markup.styled(markup.with_fallback(self.html, still)),
            "image/svg+xml": still,
            "text/plain": repr(self),
        }

    def __repr__(self) -> str:
        return f"<Animation: {self._caption}>"

    @property
    def _legend(self) -> tuple[tuple[str, str], ...]:
        writes = [(f"thread {thread} writes", style.THREADS[thread]) for thread in range(self._threads)]
        earlier = [("computed", style.tint(style.BLUE, 0.3)), ("twice", style.tint(style.BLUE, 0.51))]
        return (
            *writes,
            ("read", READ[:7]),
            *earlier,
            *[("outline: in storage", HELD)] * bool(self._layout.storage),
        )

    def _lit(self, number: int) -> list[Shape]:
        return [mark.shape for mark in self._marks if mark.start <= number < mark.stop]

    def _panels(self, marks: Sequence[Shape]) -> Scene:
        layout = self._layout
        return Scene(WIDTH, layout.height, [*layout.back, Group(marks, role="marks"), layout.front])

    def _status(self, step: ThreadFrame) -> str:
        counters = (f"{name} = {r[0]}" + f"…{r[-1]}" * (len(r) > 1) for name, r in step.counters)
        return f"thread {step.thread}  {', '.join(counters) or self._titles[step.kernel]}"

    def _still(self, number: int) -> Scene:
        """The panels, a legend, each thread's counters, and the lines around the first thread's."""
        scene, steps = self._panels(self._lit(number)), self.frames[number]
        shapes: list[Shape] = []
        x, y = float(MARGIN), scene.height
        for label, colour in self._legend:
            if x + text_width(label, 11) + 15 > WIDTH:
                x, y = MARGIN, y + _LINE
            swatch = Rectangle(
                x, y, 10, 10, "none" if colour == HELD else colour, style.INK if colour == HELD else "none"
            )
            shapes += [swatch, Text(x + 15, y + 9, label)]
            x += text_width(label, 11) + 30
        y += _LINE + 6
        for step in steps:
            status = clipped(self._status(step), _CHARACTERS)
            shapes.append(
                Text(
                    MARGIN,
                    y + step.thread * _LINE + 11,
                    status,
                    11,
                    style.THREADS[step.thread],
                    True,
                    monospace=True,
                )
            )
        y += self._threads * _LINE + 6
        code, shown = self._code[steps[0].kernel], min(max(map(len, self._code)), _LINES_SHOWN)
        first = max(min(steps[0].lines.start + 1 - shown // 2, len(code) - shown), 0)
        for row, line in enumerate(code[first : first + shown]):
            top, here = y + row * _LINE, [s.thread for s in steps if first + row - 1 in s.lines]
            if here:
                shapes.append(
                    Rectangle(MARGIN, top, WIDTH - 2 * MARGIN, _LINE, style.THREADS[here[0]] + "28")
                )
            shapes += [Rectangle(MARGIN + 2 * t, top, 2, _LINE, style.THREADS[t]) for t in here]
            shapes.append(Text(MARGIN + 18, top + 12, clipped(line, _CHARACTERS), monospace=True))
        return Scene(WIDTH, y + shown * _LINE + MARGIN, [*scene.groups, Group(shapes)])

    def _gif(self) -> bytes:
        from ynnviz.views.animation.gif import gif_of

        first = self._still(0)
        if first.width * first.height * len(self) > _GIF_PIXELS:
            raise UnsupportedError(
                f"a GIF of {len(self)} frames of {first.width:.0f} × {first.height:.0f} pixels is too large. "
                "Save it as .html, or animate a part of the graph."
            )
        return gif_of(self._still, len(self), self._frame_milliseconds)

    @property
    def _frame_milliseconds(self) -> int:
        return min(max(15_000 // len(self), 60), 500)

    def _film(self) -> dict[str, Any]:
        """What the script needs. A mark is its frames, then a rectangle or a text with its style's number."""
        styles: dict[tuple[str, str], int] = {}
        marks = []
        for mark in self._marks:
            shape = mark.shape
            if isinstance(shape, Text):
                marks.append([mark.start, mark.stop, *_rounded(shape.x, shape.y), shape.text, shape.anchor])
            else:
                paint = styles.setdefault((shape.fill, shape.stroke), len(styles))
                marks.append(
                    [mark.start, mark.stop, *_rounded(shape.x, shape.y, shape.width, shape.height), paint]
                )
        starts = [sum(map(len, self._code[:kernel])) + 1 for kernel in range(len(self._code))]
        frames = [
            [
                [
                    s.thread,
                    starts[s.kernel] + s.lines.start - (not s.lines),
                    len(s.lines) or 1,
                    self._status(s),
                ]
                for s in frame
            ]
            for frame in self.frames
        ]
        outputs = [self._choices(array) for array in dict.fromkeys(self._outputs.values())]
        film = {"marks": marks, "styles": list(styles), "frames": frames, "outputs": outputs}
        return {
            **film,
            "colours": style.THREADS,
            "needed": _NEEDED,
            "milliseconds": self._frame_milliseconds,
        }

    def _choices(self, output: Array) -> dict[str, Any]:
        """For each strip of rows and of columns, its edges in pixels and each panel's box that it needs."""
        panels, panel = self._layout.panels, self._layout.panels[output]
        numbers = {array: number for number, array in enumerate(panels)}

        def strips(axis: int | None) -> Iterator[dict[int, list[float]]]:
            extent = panel.extent(axis)
            step = math.ceil(extent / _CHOICES)
            for start in range(0, extent, step):
                box = tuple(
                    range(n)[start : start + step] if a == axis else range(n)
                    for a, n in enumerate(panel.shape)
                )
                places = {
                    numbers[a]: panels[a].rectangle(part) for a, part in self._needed(output, box).items()
                }
                yield {n: _rounded(r.x, r.y, r.x + r.width, r.y + r.height) for n, r in places.items()}

        return {
            "own": numbers[output],
            "rows": list(strips(panel.down)),
            "columns": list(strips(panel.across)),
        }

    @property
    def _outputs(self) -> dict[str, Array]:
        stages = self._schedule.stages
        return {name: stages[stage.name].array for name, stage in self._schedule.program.outputs.items()}

    def _needed(self, array: Array, box: Box) -> dict[Array, Box]:
        needed = needed_regions(self._schedule.stages.values(), array, box, self._sizes)
        return {each: needed[each] for each in self._layout.panels if each in needed}

    def _chosen(self, region: Any, output: str | None) -> tuple[Array, Box]:
        outputs = self._outputs
        if output is not None and (not isinstance(output, str) or output not in outputs):
            raise ArgumentError(
                f"there is no output named {output!r}. The outputs are: {', '.join(outputs)}."
            )
        array = next(iter(outputs.values())) if output is None else outputs[output]
        shape, keys = self._layout.panels[array].shape, region if isinstance(region, tuple) else (region,)
        try:
            parts = [range(extent)[key] for key, extent in zip(keys, shape[: len(keys)], strict=True)]
        except (IndexError, TypeError, ValueError):
            parts = [range(0)]
        box = tuple(part if isinstance(part, range) else range(part, part + 1) for part in parts)
        if not all(part and part.step == 1 for part in box):
            raise ArgumentError(
                f"{region!r} is not a region of an output of shape {shape}. Give an integer or a slice that "
                "is not empty, and has no step, for each leading axis, as in np.s_[0, 2:4]."
            )
        return array, (*box, *map(range, shape[len(box) :]))


def _listing(kernel: Kernel, title: str, names: Mapping[Array, str]) -> list[str]:
    lines = lines_of(kernel.body, [names[stage.array] for stage in kernel.stages], names)
    remark = "" if kernel.call is None else "  # calls Python"
    return [f"kernel {title}:{remark}", *("  " * (line.depth + 1) + line.text for line in lines)]


def _rounded(*numbers: float) -> list[float]:
    return [round(number, 2) for number in numbers]
