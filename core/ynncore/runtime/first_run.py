"""Code that waits for its first run, so that it is planned for real sizes and not for a guess."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ynncore.graph.feeds import check_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.sizes import example_sizes
from ynncore.runtime.executable import Executable, input_symbols
from ynncore.schedule.schedule import Schedule


def has_unknown_sizes(graph: Graph, given: Mapping[str, int]) -> bool:
    """Whether the inputs have a symbol to which neither the user nor an example gives a value."""
    return not set(input_symbols(graph)) <= {*given, *example_sizes(graph)}


@dataclass(frozen=True)
class AwaitingSizes:
    """`schedule_for` takes the sizes to plan for, of which the user has `given` some."""

    graph: Graph
    given: Mapping[str, int]
    schedule_for: Callable[[Mapping[str, int]], Schedule]
    compile: Callable[[Callable[[], Schedule]], Executable]

    def provisional_schedule(self) -> Schedule:
        return self.schedule_for(self.given)

    def compiled_for(self, sizes: Mapping[str, int]) -> Executable:
        """A size of 0 or 1 says little of later runs, and code for more items does well on one too."""
        check_sizes(self.graph, sizes)
        telling = {name: size for name, size in sizes.items() if size > 1}
        return self.compile(lambda: self.schedule_for({**telling, **self.given}))
