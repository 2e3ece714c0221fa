"""The `History` class."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from ynncore.errors import ArgumentError
from ynncore.graph.operator import Unknown
from ynncore.passes import history as engine
from ynncore.stages.records import Decision
from ynnviz.api.common.answer import Answer
from ynnviz.api.common.base import GraphBase
from ynnviz.views.graph.history import draw_history, draw_step, summary
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report

if TYPE_CHECKING:
    from ynnviz.widgets.history import HistoryExplorer

G = TypeVar("G", bound=GraphBase)


class History(Report, Generic[G]):
    """What the optimizer made of a graph, and why. It draws itself.

    >>> x = yv.input("x", (4,))
    >>> history = yv.Graph(y=(-(-x)).exp()).optimize()
    >>> history.steps
    (cancel_negations: negate 'negate', negate 'negate_1' -> input 'x',)
    >>> history.fates
    {'negate': 'dead', 'negate_1': 'dead', 'exp': 'kept'}
    """

    def __init__(self, record: engine.History, graph: G) -> None:
        self.engine = record
        self.graph = graph

    @property
    def steps(self) -> tuple[engine.Rewrite, ...]:
        """The rewrites in order, each with its `rule`, `formula`, and the nodes `before` and `after`."""
        return self.engine.steps

    @property
    def refusals(self) -> tuple[engine.Refusal, ...]:
        """The patterns that a rule matched and left alone, each with its `rule` and `text`."""
        return self.engine.refusals

    @property
    def fates(self) -> dict[str, str]:
        """For each authored operator's name: "kept", "merged", "folded" or "dead"."""
        names = self.engine.authored.node_names
        return {names[node]: fate.kind for node, fate in self.engine.fates.items()}

    @property
    def origins(self) -> dict[str, list[str]]:
        """For each optimized operator's name, the names of the authored ones that it stands for."""
        names = self.engine.authored.node_names
        optimized = self.engine.graph.node_names
        return {name: [names[origin] for origin in node.origins] for node, name in optimized.items()}

    def why_not(self, name: str) -> Answer:
        """What became of an operator, then what kept the rules and the scheduler from doing more."""
        node = self.engine.authored.lookup.node(name, "why_not")
        lines = [self.engine.account(node), *(refusal.text for refusal in self.engine.refusals_of(node))]
        if not self.engine.fuse:
            lines.append("no rule may merge or remove it, because fusion is switched off")
        elif self.engine.fates[node].node is not None:
            found = [decision for decision in self._decisions if node in decision.nodes]
            lines += [
                decision.text for fused in (False, True) for decision in found if decision.fused is fused
            ]
        return Answer("\n".join(dict.fromkeys(lines)))

    @cached_property
    def _decisions(self) -> tuple[Decision, ...]:
        from ynncore.schedule.schedule import make_schedule

        graph = self.engine.authored
        is_runnable = not any(isinstance(node.operator, Unknown) for node in graph.nodes)
        return make_schedule(graph).decisions if is_runnable else ()

    def draw(self, step: int | None = None) -> Picture | Page:
        """Every operator's fate or, given a step's index, its nodes before and after."""
        if step is None:
            return self._overview
        if not isinstance(step, int) or not -len(self.steps) <= step < len(self.steps):
            raise ArgumentError(f"there is no step {step!r}: this history has {len(self.steps)}, from 0.")
        return draw_step(self.engine, step)

    def explore(self) -> HistoryExplorer:
        """A widget that steps through the rewrites, and asks "why not?" of any operator."""
        from ynnviz.widgets.history import HistoryExplorer

        return HistoryExplorer(self.engine, self.why_not)

    @cached_property
    def _overview(self) -> Picture:
        return draw_history(self.engine)

    def __repr__(self) -> str:
        return f"<History: {summary(self.engine)}>"
