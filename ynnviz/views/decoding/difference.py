"""Two decoders on one text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ynncore.decoding.difference import TokenDifference
from ynncore.ir.types import Data
from ynnviz.views import style
from ynnviz.views.decoding.attention import heat_map
from ynnviz.views.decoding.text import Chip, draw_chips, shown
from ynnviz.views.picture import Picture

_LARGE_NATS = 1.0


def _colour(divergence: float) -> str:
    return style.heat(0.75 * min(divergence / _LARGE_NATS, 1) ** 0.5)


def draw_choices(words: Sequence[str], tokens: Sequence[TokenDifference], others: Sequence[str]) -> Picture:
    """`others` has the text of the second decoder's choice at each of the tokens."""
    chips = []
    for token, other in zip(tokens, others, strict=True):
        first, second = map(style.percent, token.probabilities)
        tooltip = (
            f"position {token.position}\nprobability {first}, and {second} in the other\n"
            f"divergence {token.divergence:.3g} nats\nthe other's choice is “{shown(other)}”"
        )
        note = "" if token.agrees else other or "?"
        chips.append(Chip(words[token.position], tooltip, _colour(token.divergence), note=note))
    legend = tuple((f"divergence {nats:g}", _colour(nats)) for nats in (0, 0.1, _LARGE_NATS))
    caption = "under a token is the other decoder's choice, where the two differ"
    return draw_chips("Predictions", chips, caption=caption, legend=legend)


def draw_layers(words: Sequence[str], errors: Mapping[str, Data]) -> Picture:
    rows = 100 * np.array(list(errors.values()))
    most = float(np.percentile(np.nan_to_num(rows), 99.5)) or 1
    picture = heat_map(rows, words[: rows.shape[1]], "layer", "error, %", most)
    return replace(picture, caption="the relative error in the keys and values that each token left")
