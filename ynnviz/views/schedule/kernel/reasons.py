"""Why a kernel is as it is: one sentence, and the scheduler's decisions behind it."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.analysis.loop_ranges import ranges_of_sizes
from ynncore.reports.labels import whole_of
from ynncore.reports.short_names import outside
from ynncore.reports.storage import whole_bytes
from ynncore.stages.records import Decision, Directive
from ynnviz.views import style
from ynnviz.views.schedule.kernel.words import extra_text, with_loop_names
from ynnviz.views.schedule.shown import ShownSchedule


def decisions_about(shown: ShownSchedule, kernels: Sequence[int]) -> list[Decision]:
    pipeline = shown.schedule.pipeline
    stored = [member for kernel in kernels for member in shown.schedule.groups[kernel]]
    names = {name for m in stored for name in (m.name, whole_of(pipeline, m.name), *m.inlined)}
    return [decision for decision in shown.schedule.decisions if decision.stage in names]


def main_reason(shown: ShownSchedule, kernels: Sequence[int]) -> str:
    """About what is fused if anything is, else about what is stored, else about the loops."""
    stages = [name for kernel in kernels for name in shown.stages_in(kernel)]
    reason = _fusing(shown, kernels) or _inlining(shown, kernels) or _special(shown, kernels)
    reason = reason or _standing_alone(shown, kernels)
    for reader in shown.schedule.pipeline.readers[stages[-1]]:
        reason = reason.replace(f"'{shown.text(reader)}'", f"'{shown.brief(reader)}'")
    return outside(with_loop_names(reason), shown.scope(stages))


def _fusing(shown: ShownSchedule, kernels: Sequence[int]) -> str | None:
    inner = [
        s for kernel in kernels for s in shown.facts(kernel).stages.values() if s.storage.kind != "whole"
    ]
    if not inner:
        return None
    sizes, chosen = ranges_of_sizes(shown.sizes), shown.schedule.chosen
    kept, whole = sum(s.storage.bytes for s in inner), sum(whole_bytes(s.stored.array, sizes) for s in inner)
    if any("compute_at" in chosen.get(stage.name, ()) for stage in inner):
        text = "your directives fuse these stages"
    elif shown.schedule.pipeline.options.preset == "ynnpack":
        text = "YNNPACK's rule fuses these stages"
    else:
        text = "fusing these stages is estimated to be faster"
    text += f": they pass on {style.byte_size(kept)} at a time"
    text += f" and never store {style.byte_size(whole)}" if kept < whole else ""
    worst = max(inner, key=lambda stage: stage.elements.ratio)
    if worst.elements.ratio > 1:
        return f"{text}, but '{shown.text(worst.name)}' computes {extra_text(worst.elements.ratio)}."
    return f"{text}, with nothing computed twice."


def _inlining(shown: ShownSchedule, kernels: Sequence[int]) -> str | None:
    asked = shown.schedule.pipeline.options.inlining
    for stage in (stage for kernel in kernels for stage in shown.facts(kernel).stages.values()):
        for name, count in stage.inlined.items():
            if asked.get(name):
                cost = f"but it computes {extra_text(count.ratio)}" if count.ratio > 1 else "at no extra work"
                return f"your directives inline '{name}': it needs no buffer, {cost}."
    return None


def _special(shown: ShownSchedule, kernels: Sequence[int]) -> str | None:
    """For a fast algorithm, or for work that is no loop nest."""
    offered = shown.schedule.pipeline.offered
    for facts in map(shown.facts, kernels):
        label = shown.text(facts.root.name)
        if facts.kernel.call is not None:
            return f"'{label}' runs between kernels, so all that it reads and gives is stored whole."
        for algorithm in facts.root.algorithms if facts.root.stored.word == 1 else ():
            if algorithm in offered:
                return f"for '{label}', {shown.relabelled(offered[algorithm].text)}."
            return f"your directives ask for {Directive.of(algorithm)}."
    return None


def _standing_alone(shown: ShownSchedule, kernels: Sequence[int]) -> str:
    schedule, roots = shown.schedule, [shown.stages_in(kernel)[-1] for kernel in kernels]
    decisions = [decision for decision in decisions_about(shown, kernels) if decision.stage in roots]
    if schedule.pipeline.options.preset == "plain" and schedule.chosen.keys().isdisjoint(roots):
        return "the plain preset finishes each stage, and stores all of it, before it starts the next."
    if apart := [decision for decision in decisions if decision.fused is False]:
        return f"{shown.relabelled(apart[-1].text)}."
    if own := [decision for decision in decisions if decision.fused is None]:
        return f"for '{shown.text(own[-1].stage)}', {shown.relabelled(own[-1].text)}."
    return f"'{shown.text(roots[-1])}' is stored whole, so it is a kernel of its own."
