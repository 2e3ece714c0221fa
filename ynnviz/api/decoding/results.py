"""What a `Generation` gives when it is looked into."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ynncore.decoding.difference import TokenDifference
from ynncore.ir.types import Data
from ynncore.text import plural
from ynnviz.views import style
from ynnviz.views.decoding.attention import draw_attention
from ynnviz.views.decoding.difference import draw_choices, draw_layers
from ynnviz.views.page import Page
from ynnviz.views.report import Report


class Attention(Report):
    """`weights` is [layers, heads, tokens]: how much the step's last token takes from each so far."""

    def __init__(self, weights: Data, words: Sequence[str], layer: int | None) -> None:
        self.weights, self._words, self._layer = weights, words, layer

    def draw(self) -> Page:
        """The text coloured by its weights, and a map of them."""
        return draw_attention(self.weights, self._words[:-1], self._words[-1], self._layer)

    def __repr__(self) -> str:
        counts = zip(self.weights.shape, ("layer", "head", "token"), strict=True)
        return f"<Attention: {', '.join(plural(count, noun) for count, noun in counts)}>"


class DecoderComparison(Report):
    """Each of `tokens` has two decoders' `choices` and `probabilities`, and their `divergence`.

    `layers` has, for each layer, the relative error of its keys and values at every position.
    """

    def __init__(
        self,
        tokens: Sequence[TokenDifference],
        layers: Mapping[str, Data],
        words: Sequence[str],
        others: Sequence[str],
    ) -> None:
        self.tokens, self.layers, self._words, self._others = tuple(tokens), dict(layers), words, others

    @property
    def agreement(self) -> float:
        """The share of positions at which both find the same id likeliest."""
        return float(np.mean([token.agrees for token in self.tokens]))

    @property
    def divergence(self) -> float:
        """The mean over the tokens, in nats. It is 0 for equal predictions."""
        return float(np.mean([token.divergence for token in self.tokens]))

    @property
    def first_difference(self) -> int | None:
        """The first step at which they choose differently, or None."""
        return next((step for step, token in enumerate(self.tokens) if not token.agrees), None)

    @property
    def worst(self) -> str | None:
        """The layer whose error most exceeds that of the layer before it, or None if none has any.

        The cause is in its own keys and values, or in the rest of that earlier layer.
        """
        rises = np.diff([0, *(np.mean(np.square(errors)) for errors in self.layers.values())])
        return list(self.layers)[int(rises.argmax())] if rises.any() else None

    def draw(self) -> Page:
        """The text coloured by divergence, and the errors by layer and token."""
        pictures = [draw_choices(self._words, self.tokens, self._others)]
        facts = [
            ("same choice", style.percent(self.agreement)),
            ("divergence", f"{self.divergence:.2g} nats"),
        ]
        if self.worst is not None:
            pictures.append(draw_layers(self._words, self.layers))
            facts.append(("where the error rises most", self.worst))
        return Page("Two decoders", tuple(pictures), tuple(facts))

    def __repr__(self) -> str:
        same, rise = sum(token.agrees for token in self.tokens), f"; the error rises most at {self.worst}"
        return (
            f"<The same choice at {same} of {plural(len(self.tokens), 'token')}, "
            f"a divergence of {self.divergence:.2g} nats{rise if self.worst else ''}>"
        )
