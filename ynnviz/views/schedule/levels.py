"""What lies a click below a kernel's picture: every reason, the loop nest, and the full code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ynncore.reports.kernel_facts import Item, KernelFacts, LoopFacts, OuterLoop, StageFacts
from ynncore.reports.outline import kernel_outline
from ynncore.reports.short_names import outside
from ynncore.stages.plan import THREADS, Level
from ynncore.stages.records import Decision, Line
from ynnviz.views import style
from ynnviz.views.markup import escape
from ynnviz.views.schedule.kernel import words
from ynnviz.views.schedule.kernel.axes import stage_roles
from ynnviz.views.schedule.kernel.card import LOOP_COLOURS
from ynnviz.views.schedule.kernel.reasons import decisions_about
from ynnviz.views.schedule.shown import ShownSchedule

_COLOURS = {**LOOP_COLOURS, "allocate": style.YELLOW, "stage": style.BLUE, "store": style.SKY}
_LOOP_WORDS = {"serial": "for", "parallel": "parallel", "vector": "vectorized", "unrolled": "unrolled"}
_VERDICTS = {True: "Fused", False: "Not fused", None: "Chosen"}


def levels_html(shown: ShownSchedule, kernels: Sequence[int], has_code: bool = True) -> str:
    """Three sections that unfold."""
    decisions = decisions_about(shown, kernels)
    nest = (line for kernel in kernels for line in loop_nest(shown, kernel))
    sections = {
        f"All reasons ({len(decisions)})": "".join(_decision(shown, decision) for decision in decisions),
        "Loop nest": _listing(nest),
        "Full code": _listing(_code(shown, kernels)) if has_code else _how_to_open(shown, kernels[0]),
    }
    folded = (
        f"<details><summary>{title}</summary>{body}</details>" for title, body in sections.items() if body
    )
    return f'<div class="yv-levels">{"".join(folded)}</div>'


def _code(shown: ShownSchedule, kernels: Sequence[int]) -> Iterator[Line]:
    sizes = {**shown.sizes, THREADS.name: shown.threads}
    for kernel in kernels:
        yield from kernel_outline(shown.schedule, shown.facts(kernel).kernel, sizes, shown.labels)


def _how_to_open(shown: ShownSchedule, kernel: int) -> str:
    call = f".draw(open={shown.stages_in(kernel)[-1]!r})"
    return f"<p class=\"yv-note\">A schedule's <code>{escape(call)}</code> has this kernel's code.</p>"


def loop_nest(shown: ShownSchedule, kernel: int) -> list[Line]:
    """The loops with no index arithmetic, as Halide's `print_loop_nest` gives them."""
    facts = shown.facts(kernel)
    return list(_NestWriter(shown, facts, shown.scope(facts.stages)).items(facts.body, 0, None))


class _NestWriter:
    def __init__(self, shown: ShownSchedule, facts: KernelFacts, scope: str) -> None:
        self.shown, self.facts, self.scope = shown, facts, scope

    def items(self, body: Sequence[Item], depth: int, producing: str | None) -> Iterator[Line]:
        for item in body:
            name, inner = item.loop.stage if isinstance(item, OuterLoop) else item.name, depth
            if name != producing:
                count = words.count_text(self.facts.stages[name])
                yield Line(depth, "stage", f"produce {self._text(name)}:", count, ())
                inner += 1
                yield from self._stored(Level(name, None), inner)
            if isinstance(item, OuterLoop):
                yield self._loop(item.loop, inner)
                yield from self._stored(Level(name, item.loop.name), inner + 1)
                yield from self.items(item.body, inner + 1, name)
            else:
                yield from self._stage(item, inner)

    def _stage(self, stage: StageFacts, depth: int) -> Iterator[Line]:
        for place, loop in enumerate(stage.loops):
            yield self._loop(loop, depth + place)
        operator = "+=" if stage.stored.reductions and stage.loops else "="
        yield Line(depth + len(stage.loops), "store", f"{self._text(stage.name)} {operator} …", "", ())

    def _stored(self, level: Level, depth: int) -> Iterator[Line]:
        for name, stage in self.facts.stages.items():
            plan = self.shown.schedule.plans[name]
            if (plan.store_at or plan.compute_at) == level:
                title = words.storage_title(stage, stage_roles(stage))
                note = f"{title}, {style.byte_size(stage.storage.bytes)}"
                yield Line(depth, "allocate", f"store {self._text(name)}", note, ())

    def _loop(self, loop: LoopFacts, depth: int) -> Line:
        text = f"{_LOOP_WORDS[loop.kind]} {words.loop_name(loop.name)}"
        text += ":" if loop.varies else f" in [0, {loop.trips - 1}]:"
        note = loop.reducer or words.iterations(loop, stage_roles(self.facts.stages[loop.stage]))
        return Line(depth, loop.kind, text, note, ())

    def _text(self, name: str) -> str:
        return style.shorten(outside(self.shown.text(name), self.scope), 48)


def _listing(lines: Iterable[Line]) -> str:
    rows = []
    for line in lines:
        colour = f";--yv-kind:{_COLOURS[line.kind]}" if line.kind in _COLOURS else ""
        note = f"<i>{escape(line.note)}</i>" if line.note else ""
        rows.append(
            f'<div style="--yv-depth:{line.depth}{colour}"><code>{escape(line.text)}</code>{note}</div>'
        )
    return f'<div class="yv-lines">{"".join(rows)}</div>'


def _decision(shown: ShownSchedule, decision: Decision) -> str:
    subject = f"{shown.text(decision.stage)}: " if decision.fused is None else ""
    cost = "" if decision.cost_ns is None else f" (estimated {style.duration(decision.cost_ns)})"
    text = escape(f"{subject}{words.with_loop_names(shown.relabelled(decision.text))}{cost}")
    return f'<div class="yv-decision"><b>{_VERDICTS[decision.fused]}</b>{text}</div>'
