"""Choosing a token from its scores."""

from __future__ import annotations

import math

import numpy as np

from ynncore.errors import RunError
from ynncore.ir.types import Data


class Sampler:
    """At temperature 0 it takes the likeliest token. Otherwise it draws one from softmax(logits/temperature),

    among the `top_k` likeliest, and of those among the fewest whose probabilities add up to `top_p`.
    """

    def __init__(
        self, temperature: float = 0, top_k: int | None = None, top_p: float = 1, seed: int = 0
    ) -> None:
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.default_rng(seed)

    def choose(self, logits: Data) -> tuple[int, float]:
        """An id, and the probability that the model itself gives it."""
        logits = logits.astype(np.float32, copy=False)
        best = int(logits.argmax())
        if not math.isfinite(highest := logits[best]):
            raise RunError(f"the logits hold {highest}, so no token can be chosen. Inspect the graph.")
        lead = logits - highest
        chosen = self._draw(lead) if self._temperature else best
        weights = np.exp(lead, out=lead)
        return chosen, float(weights[chosen] / weights.sum())

    def _draw(self, lead: Data) -> int:
        ids = np.arange(len(lead))
        if self._top_k is not None and self._top_k < len(ids):
            ids = np.sort(np.argpartition(lead, -self._top_k)[-self._top_k :])
        if self._top_p < 1:
            ids = ids[np.argsort(-lead[ids])]
        with np.errstate(over="ignore"):
            totals = np.cumsum(np.exp(lead[ids].astype(np.float64) / self._temperature))
        last = np.searchsorted(totals, self._top_p * totals[-1])
        return int(ids[np.searchsorted(totals[:last], self._random.random() * totals[last], "right")])
