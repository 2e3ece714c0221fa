"""What `Decoder.generate` gives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ynncore.decoding.code import DecoderCode
from ynncore.decoding.generating import Token
from ynncore.decoding.session import Session
from ynncore.errors import ArgumentError
from ynncore.ir.types import Data
from ynncore.text import plural
from ynnviz.api.common.arguments import integer
from ynnviz.api.decoding.text import Spelling, Tokenizing
from ynnviz.views import style
from ynnviz.views.progress import progress_bar
from ynnviz.views.report import Report

if TYPE_CHECKING:
    from ynncore.decoding.costs import Costs
    from ynnviz.api.decoding.results import Attention, DecoderComparison
    from ynnviz.api.results.inspecting import Inspection
    from ynnviz.api.results.profile import Profile
    from ynnviz.views.page import Page
    from ynnviz.widgets.explorer import Explorer


class HasCode(Protocol):
    """A `Decoder`, which imports this module."""

    engine: DecoderCode


class Generation(Report):
    """The `prompt`'s ids and the new `tokens`. It draws its text, and where the time and the bytes went.

    A `step` is the place in `tokens` of the one that it chose. Looking at a step runs it again, on a cache
    of its own.
    """

    def __init__(
        self, code: DecoderCode, prompt: list[int], tokens: Sequence[Token], tokenizer: Tokenizing | None
    ) -> None:
        self.prompt, self.tokens = prompt, tuple(tokens)
        self._code, self._tokenizer = code, tokenizer

    @property
    def ids(self) -> list[int]:
        """The new ids, with the stop id if one came."""
        return [token.id for token in self.tokens]

    @property
    def text(self) -> str:
        """The new text, which is empty if the decoder has no tokenizer."""
        return "".join(token.text for token in self.tokens)

    @property
    def tokens_per_second(self) -> float:
        """Over the tokens after the first, whose time includes the prompt's. NaN if there are none."""
        steps = self.tokens[1:]
        return 1e9 * len(steps) / sum(token.time_ns for token in steps) if steps else float("nan")

    def times(self) -> dict[str, Data]:
        """For attention, feed-forward and the other parts, the nanoseconds of each token after the first."""
        return {} if self._costs is None else {part: ns.copy() for part, ns in self._costs.times_ns.items()}

    def inputs(self, step: int = -1) -> dict[str, Data]:
        """What the decoder's graph is fed in a step, the cache included: a sample for `yv.compare`."""
        return Session(self._code).step_inputs(self._before(step))

    def inspect(self, step: int = -1) -> Inspection:
        """Every tensor of a step by name, as `Graph.inspect` gives them."""
        from ynnviz.api.results.inspecting import Inspection
        from ynnviz.debug.run.run import Run

        return Inspection(Run(self._code.model.graph, self.inputs(step)))

    def attention(self, step: int = -1, layer: int | None = None) -> Attention:
        """A step's attention weights. They draw themselves by layer, or for one `layer` by head."""
        from ynnviz.api.decoding.results import Attention

        ids = self._before(step)
        weights = list(Session(self._code).attention(ids).values())
        if len({each.shape for each in weights}) > 1 or weights[0].shape[1] != len(ids):
            raise ArgumentError("this model's layers attend in different ways. Use inspect to see each.")
        shown = None if layer is None else _place(layer, len(weights), "layer")
        return Attention(np.stack(weights), self._words[: len(ids) + 1], shown)

    def profile(self, step: int = -1, runs: int | None = None) -> Profile:
        """The time of each kernel and operator in a step, over repeated runs."""
        from ynnviz.api.results.profile import Profile

        return Profile.of(Session(self._code).profile(self._before(step), runs))

    def explore(self, step: int = -1) -> Explorer:
        """A step's profile in the live explorer."""
        return self.profile(step).explore()

    def compare(self, other: HasCode) -> DecoderComparison:
        """How another `Decoder`, such as a quantized one, predicts each token of this same text."""
        from ynncore.decoding.difference import layer_errors, token_differences
        from ynnviz.api.decoding.results import DecoderComparison

        if not isinstance(code := getattr(other, "engine", None), DecoderCode):
            raise ArgumentError(f"compare takes a yv.Decoder, not {type(other).__name__}.")
        ids, mine, theirs = self.prompt + self.ids, self._code.model, code.model
        if theirs.vocabulary != mine.vocabulary:
            raise ArgumentError(
                f"the two decoders have vocabularies of {mine.vocabulary} and {theirs.vocabulary} ids. "
                "Compare models that share a tokenizer."
            )
        if len(self._before(-1)) > (theirs.context or len(ids)):
            raise ArgumentError(f"{len(ids)} tokens do not fit in the other's context of {theirs.context}.")
        sessions = Session(self._code), Session(code)
        with progress_bar("Comparing", "tokens") as progress:
            tokens = token_differences(*sessions, ids, len(self.prompt), progress)
        others = [self._word(token.choices[1]) for token in tokens]
        return DecoderComparison(tokens, layer_errors(*sessions), self._words, others)

    def draw(self) -> Page:
        """The text, each step's time by part, and its bytes against this machine's bandwidth."""
        return self._page

    def _before(self, step: int) -> list[int]:
        return self.prompt + self.ids[: _place(step, len(self.tokens), "step")]

    def _word(self, id_: int) -> str:
        """A special token, which has no text, shows its id."""
        return f" {id_}" if self._tokenizer is None else self._tokenizer.decode([id_]) or f"<{id_}>"

    @cached_property
    def _words(self) -> list[str]:
        ids = self.prompt + self.ids
        if self._tokenizer is None:
            return list(map(self._word, ids))
        spelling = Spelling(self._tokenizer, [])
        return [spelling.add(each) or self._word(each) for each in ids]

    @cached_property
    def _costs(self) -> Costs | None:
        from ynncore.decoding.costs import costs_of

        steps = self.tokens[1:]
        return costs_of(Session(self._code), self.prompt + self.ids, steps) if steps else None

    @cached_property
    def _page(self) -> Page:
        from ynncore.tuning.machine import measure
        from ynnviz.views.decoding.generation import draw_bytes, draw_text, draw_times
        from ynnviz.views.page import Page

        code, pictures = self._code, [draw_text(self._words, self.tokens)]
        facts = [("prompt", plural(len(self.prompt), "token")), ("new", plural(len(self.tokens), "token"))]
        if self.tokens:
            facts.append(("first token", style.duration(self.tokens[0].time_ns)))
        if (costs := self._costs) is not None:
            facts.append((f"on {plural(code.threads, 'thread')}", f"{self.tokens_per_second:,.0f} tokens/s"))
            facts.append(("cache", style.byte_size(costs.cache_bytes[-1])))
            bandwidth = measure(code.threads).bytes_per_s
            pictures += draw_times(costs), draw_bytes(costs, bandwidth, code.model.context)
        return Page("Generation", tuple(pictures), tuple(facts))

    def __repr__(self) -> str:
        content = self.ids if self._tokenizer is None else self.text
        return f"<Generation of {plural(len(self.tokens), 'token')}: {style.shorten(repr(content), 200)}>"


def _place(given: int, count: int, noun: str) -> int:
    """Counted from the end if it is negative."""
    if not -count <= (place := integer(given, noun)) < count:
        raise ArgumentError(f"there is no {noun} {place} among {plural(count, noun)}.")
    return place % count
