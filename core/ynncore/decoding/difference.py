"""Two decoders on one text: how their predictions differ, and in which layers their caches part."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ynncore.decoding.session import Session
from ynncore.ir.types import Data
from ynncore.runtime.executable import Progress


@dataclass(frozen=True)
class TokenDifference:
    """At one position: the text's `id`, and for each decoder its likeliest id and the probability of `id`.

    `divergence` is Kullback and Leibler's, in nats, of the second's prediction from the first's.
    """

    position: int
    id: int
    choices: tuple[int, int]
    probabilities: tuple[float, float]
    divergence: float

    @property
    def agrees(self) -> bool:
        return self.choices[0] == self.choices[1]


def token_differences(
    a: Session, b: Session, ids: list[int], start: int, progress: Progress
) -> list[TokenDifference]:
    """Both read the same text, so one different choice does not hide all that follows."""
    differences = []
    for position in range(start, len(ids)):
        first, second = (_log_probabilities(each.last_logits(ids[:position])) for each in (a, b))
        possible, given = np.isfinite(first), ids[position]
        divergence = float(np.exp(first[possible]) @ (first[possible] - second[possible]))
        choices = int(first.argmax()), int(second.argmax())
        probabilities = float(np.exp(first[given])), float(np.exp(second[given]))
        differences.append(TokenDifference(position, given, choices, probabilities, max(divergence, 0)))
        progress(position + 1, len(ids))
    return differences


def _log_probabilities(logits: Data) -> Data:
    lead = logits.astype(np.float64) - float(logits.max())
    logs: Data = lead - np.log(np.exp(lead).sum())
    return logs


def layer_errors(a: Session, b: Session) -> dict[str, Data]:
    """For each layer, the relative error of the second's keys and values at each position.

    It is empty if the two models' caches have different shapes.
    """
    firsts, seconds = _rows_by_layer(a), _rows_by_layer(b)
    if [rows.shape for rows in firsts.values()] != [rows.shape for rows in seconds.values()]:
        return {}
    return {
        name: np.linalg.norm(second - first, axis=1) / np.maximum(np.linalg.norm(first, axis=1), 1e-30)
        for (name, first), second in zip(firsts.items(), seconds.values(), strict=True)
    }


def _rows_by_layer(session: Session) -> dict[str, Data]:
    """A row for each position. Caches are of one layer if their names have the same number."""
    layers: dict[str, list[Data]] = {}
    for pair in session.model.stateful.pairs:
        assert pair.growth is not None
        cache = np.moveaxis(session.state[pair.input], pair.growth.axis, 0)
        number = re.search(r"\d+", pair.input)
        name = f"layer {number[0]}" if number else pair.input
        layers.setdefault(name, []).append(cache.reshape(len(cache), -1))
    return {name: np.concatenate(caches, 1, dtype=np.float32) for name, caches in layers.items()}
