"""A kernel's lowering, step by step, with what each step changed."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

from ynncore.errors import ArgumentError
from ynncore.reports.lowering_steps import LoweringStep
from ynnviz.views import markup, style
from ynnviz.views.markup import escape
from ynnviz.views.picture import save_as

MACHINE_STEPS = ("LLVM IR", "assembly")
_MOST_LINES = 1500


class LoweringView:
    """The steps of one kernel, by position or name. It draws itself."""

    def __init__(self, kernel: str, steps: Sequence[LoweringStep]) -> None:
        self.kernel, self.steps = kernel, tuple(steps)

    @property
    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[LoweringStep]:
        return iter(self.steps)

    def __getitem__(self, step: int | str) -> LoweringStep:
        if isinstance(step, str) and step in self.names:
            return self.steps[self.names.index(step)]
        if isinstance(step, int) and -len(self) <= step < len(self):
            return self.steps[step]
        raise ArgumentError(f"there is no step {step!r}. The steps are {', '.join(map(repr, self.names))}.")

    def _section(self, position: int, unfolded: bool, most: int | None = _MOST_LINES) -> str:
        """A notebook shows only `most` lines. A saved page has no other way to the rest."""
        step = self.steps[position]
        lines = step.text.splitlines()
        before = self.steps[position - 1].text.splitlines() if position else lines
        same = set(range(len(lines)))
        if step.name not in MACHINE_STEPS:
            old, new = ([line.strip() for line in part] for part in (before, lines))
            blocks = difflib.SequenceMatcher(None, old, new)
            same = {start + i for _, start, size in blocks.get_matching_blocks() for i in range(size)}
        kept = "white-space:pre-wrap"  # An untrusted notebook drops the style sheet, but keeps this.
        changed = f"{kept};--yv-kind:{style.GREEN}"
        rows = [
            f'<div class="yv-code" style="{kept if number in same else changed}">'
            f"{escape(line.expandtabs() or ' ')}</div>"
            for number, line in enumerate(lines[:most])
        ]
        if most is not None and len(lines) > most:
            rows.append(
                f'<div class="yv-note">{len(lines) - most:,} more lines: save it as .html or .txt for '
                "all</div>"
            )
        outcome = "no change here" if position and lines == before else style.plural(len(lines), "line")
        return (
            f"<details{' open' * unfolded}><summary><b>{position}. {escape(step.name)}</b> "
            f'<span class="yv-note">{escape(step.purpose)} · {outcome}</span></summary>'
            f"{''.join(rows)}</details>"
        )

    def _html(self, sections: str) -> str:
        return (
            f'<section class="yv-view"><div class="yv-heading"><b>Lowering</b> '
            f'<span>kernel {escape(self.kernel)}</span></div><div class="yv-nest">{sections}</div>'
            f"{markup.legend((('changed by the step', style.GREEN),))}</section>"
        )

    @property
    def html(self) -> str:
        return self._html("".join(self._section(position, position == 0) for position in range(len(self))))

    def step_html(self, position: int) -> str:
        """One step alone, unfolded."""
        return self._html(self._section(position, True))

    def save(self, path: str | PathLike[str]) -> None:
        """Write every step as .html or .txt."""
        text = "\n\n".join(map(repr, self.steps))
        sections = (self._section(position, position == 0, None) for position in range(len(self)))
        save_as(
            path,
            {
                ".html": lambda: markup.document("Lowering", self._html("".join(sections))),
                ".txt": lambda: text,
            },
        )

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"text/html": markup.styled(self.html), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<Lowering of {self.kernel}: {', '.join(self.names)}>"
