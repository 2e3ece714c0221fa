"""What `Decoder.generate` gives."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.decoding.code import DecoderCode
from ynncore.decoding.generating import Token
from ynnviz.api.decoding.text import Tokenizing


class Generation:
    def __init__(
        self, code: DecoderCode, prompt: list[int], tokens: Sequence[Token], tokenizer: Tokenizing | None
    ) -> None:
        self.prompt, self.tokens = prompt, tuple(tokens)

    @property
    def ids(self) -> list[int]:
        """The new ids, with the stop id if one came."""
        return [token.id for token in self.tokens]

    @property
    def text(self) -> str:
        return "".join(token.text for token in self.tokens)
