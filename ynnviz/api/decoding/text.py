"""Between text and ids, with the zoo's tokenizer or one of Hugging Face's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ynncore.errors import ArgumentError
from ynnviz.api.common.arguments import array

_UNFINISHED = "\N{REPLACEMENT CHARACTER}"
_LONGEST_CHARACTER = 4
"""In bytes, and so in tokens."""


@runtime_checkable
class Tokenizing(Protocol):
    def encode(self, text: str, /, *, add_special_tokens: bool = True) -> Any: ...

    def decode(self, ids: list[int], /) -> Any: ...


def token_ids(given: object, vocabulary: int, role: str) -> list[int]:
    """A list of ids from one id, a sequence, or a batch of one sequence."""
    ids = array(sorted(given) if isinstance(given, set | frozenset) else given, role)
    if ids.size and (ids.dtype.kind not in "iu" or ids.shape[:-1] not in ((), (1,))):
        raise ArgumentError(f"{role} must be the integer ids of one text, not {ids.dtype}{list(ids.shape)}.")
    ids = ids.ravel()
    if (outside := np.flatnonzero((ids < 0) | (ids >= vocabulary))).size:
        raise ArgumentError(
            f"{role} has the id {ids[outside[0]]} at position {outside[0]}, and the model's vocabulary is 0 "
            f"to {vocabulary - 1}. Use the model's own tokenizer."
        )
    return [int(each) for each in ids]


def encoded(tokenizer: Tokenizing | None, text: str, is_start: bool) -> Any:
    """Only the start of a text gets the special tokens that the tokenizer puts there."""
    if tokenizer is None:
        raise ArgumentError(
            "this decoder has no tokenizer, so it takes ids and not text. "
            "Make it with yv.Decoder(graph, tokenizer=yv.zoo.tokenizer(name))."
        )
    result = tokenizer.encode(text, add_special_tokens=is_start)
    return getattr(result, "ids", result)


class Spelling:
    """The text that each further id adds. A character of several tokens comes with the last of them."""

    def __init__(self, tokenizer: Tokenizing, before: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self._shown = list(before[-_LONGEST_CHARACTER:])
        """Whether a word begins with a space depends on what precedes it."""
        self._waiting: list[int] = []

    def add(self, id_: int, is_last: bool = False) -> str:
        self._waiting.append(id_)
        text: str = self._tokenizer.decode(self._shown + self._waiting)
        if text.endswith(_UNFINISHED) and not is_last and len(self._waiting) < 4 * _LONGEST_CHARACTER:
            return ""
        start = len(self._tokenizer.decode(self._shown))
        self._shown, self._waiting = self._waiting, []
        return text[start:]
