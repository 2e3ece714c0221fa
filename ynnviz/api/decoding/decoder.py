"""The `Decoder` class."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ynncore.decoding.code import DecoderCode
from ynncore.decoding.generating import Token, generate
from ynncore.decoding.model import language_model
from ynncore.decoding.sampling import Sampler
from ynncore.decoding.session import Session
from ynncore.errors import ArgumentError
from ynncore.graph import graph as engine
from ynncore.ir.types import Data
from ynncore.text import plural
from ynnviz.api.common.arguments import flag, integer, number
from ynnviz.api.decoding.generation import Generation
from ynnviz.api.decoding.text import Spelling, Tokenizing, encoded, token_ids
from ynnviz.api.graph.graph import Graph
from ynnviz.views.progress import compile_progress, progress_bar

CONTEXT_KEY = "max_position_embeddings"
"""The entry of a model's metadata that has the most tokens that it takes."""


class Decoder:
    """Runs a language model token by token, with its key-value cache in place.

    The graph is `yv.zoo.llama(...)` or a decoder that was exported with its cache, quantized or not. With a
    `tokenizer` it takes and gives text too. `context` limits the tokens of a text, for a file that does not.

    >>> ids, past = yv.input("ids", (1, "new"), "int64"), yv.input("past", (1, "old", 4))
    >>> x = yv.constant(np.eye(4, dtype=np.float32)).gather(ids)
    >>> seen = yv.concatenate([past, x], 1)
    >>> unused_first = yv.Graph(logits=-seen.cumsum(1)[:, past.shape[1] :], present=seen)
    >>> yv.Decoder(unused_first).generate([2, 0], tokens=3).ids
    [1, 3, 0]
    """

    def __init__(
        self,
        graph: Graph,
        threads: int | None = None,
        *,
        tokenizer: Tokenizing | None = None,
        context: int | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise ArgumentError(
                f"Decoder takes a yv.Graph, not {type(graph).__name__}. Use yv.zoo.llama or yv.load."
            )
        if tokenizer is not None and (isinstance(tokenizer, str) or not isinstance(tokenizer, Tokenizing)):
            raise ArgumentError(
                f"a tokenizer has encode and decode, like yv.zoo.tokenizer(name). Got {tokenizer!r:.80}."
            )
        limit = _stated_context(graph.engine) if context is None else integer(context, "context", 2)
        self.graph, self.tokenizer = graph, tokenizer
        self.engine = DecoderCode(language_model(graph.engine, limit), threads, compile_progress)
        self._session = Session(self.engine)
        self._history: list[int] = []

    @property
    def vocabulary(self) -> int:
        """The number of ids."""
        return self.engine.model.vocabulary

    @property
    def context(self) -> int | None:
        """The most tokens that a text may have, or None if the model does not say."""
        return self.engine.model.context

    @property
    def history(self) -> list[int]:
        """The last prompt and what was generated after it, which `resume=True` continues."""
        return list(self._history)

    def generate(
        self,
        prompt: Any = (),
        tokens: int = 32,
        *,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float = 1,
        seed: int = 0,
        stop: Any = None,
        resume: bool = False,
    ) -> Generation:
        """Up to `tokens` new tokens after a prompt of ids or text. The result draws itself.

        It is greedy, unless a `temperature` has it sample with `seed`: among the `top_k` likeliest, and the
        fewest whose probabilities add up to `top_p`. It ends after any id in `stop`, which by default has
        the tokenizer's end of text. It starts from an empty cache, or with `resume` follows the `history`.
        """
        sampler = _sampler(temperature, top_k, top_p, seed)
        ids, stream = self._start(prompt, tokens, sampler, stop, resume)
        before = list(ids)
        return Generation(self.engine, before, list(stream), self.tokenizer)

    def stream(
        self,
        prompt: Any = (),
        tokens: int = 32,
        *,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float = 1,
        seed: int = 0,
        stop: Any = None,
        resume: bool = False,
    ) -> Iterator[Token]:
        """As `generate`, but it yields each token at once: its `id`, `text`, `probability` and `time_ns`."""
        return self._start(prompt, tokens, _sampler(temperature, top_k, top_p, seed), stop, resume)[1]

    def logits(self, prompt: Any) -> Data:
        """The scores of the next token after each one of the prompt, as [tokens, vocabulary]."""
        ids = self.encode(prompt)
        self._require_room(len(ids), 0)
        with progress_bar("Scoring", "tokens") as progress:
            return self._session.all_logits(ids, progress)

    def encode(self, prompt: Any) -> list[int]:
        """The ids of a prompt, as the model will read them."""
        return self._ids(prompt, is_start=True)

    def _ids(self, prompt: Any, is_start: bool) -> list[int]:
        given = encoded(self.tokenizer, prompt, is_start) if isinstance(prompt, str) else prompt
        return token_ids(given, self.vocabulary, "the prompt")

    def _require_room(self, given: int, new: int) -> None:
        if not given:
            raise ArgumentError("the prompt is empty, and a model needs at least one token to go on from.")
        if self.context is not None and given + new > self.context:
            wanted = f"{plural(given, 'token')} and {new} new ones" if new else plural(given, "token")
            raise ArgumentError(
                f"{wanted} do not fit in the model's context of {self.context}. "
                "Shorten the prompt, or ask for fewer tokens."
            )

    def _start(
        self, prompt: Any, tokens: int, sampler: Sampler, stop: Any, resume: bool
    ) -> tuple[list[int], Iterator[Token]]:
        """The arguments are checked here, and not when the first token is asked for."""
        earlier = self._history if flag(resume, "resume") else []
        ids, count = earlier + self._ids(prompt, is_start=not earlier), integer(tokens, "tokens", 0)
        self._require_room(len(ids), count)
        stops = set(self._default_stops() if stop is None else token_ids(stop, self.vocabulary, "stop"))
        if not earlier:
            self._session.clear()
        self._history = ids
        return ids, self._tokens(ids, count, sampler, stops)

    def _default_stops(self) -> list[int]:
        """The zoo's tokenizer has the first attribute, and those of `transformers` the second."""
        stops: list[int] = getattr(self.tokenizer, "stop_ids", [])
        end = getattr(self.tokenizer, "eos_token_id", None)
        return stops if end is None else [end]

    def _tokens(self, ids: list[int], count: int, sampler: Sampler, stops: set[int]) -> Iterator[Token]:
        spelling = None if self.tokenizer is None else Spelling(self.tokenizer, ids)
        total = len(ids) + count
        with progress_bar("Generating", "tokens") as progress:
            for token in generate(self._session, ids, count, sampler, stops, progress):
                if spelling is not None:
                    token = replace(
                        token, text=spelling.add(token.id, len(ids) == total or token.id in stops)
                    )
                yield token

    def __repr__(self) -> str:
        context = "" if self.context is None else f", a context of {self.context:,}"
        caches, threads = len(self.engine.model.caches), self.engine.threads
        return (
            f"<Decoder: {self.vocabulary:,} ids{context}, {plural(caches, 'cache')}, "
            f"{plural(threads, 'thread')}>"
        )


def _stated_context(graph: engine.Graph) -> int | None:
    if not graph.metadata:
        return None
    from ynnviz.formats.onnx.metadata import properties_in

    stated = properties_in(graph.metadata).get(CONTEXT_KEY, "")
    return int(stated) if stated.isascii() and stated.isdigit() and len(stated) < 10 else None


def _sampler(temperature: float, top_k: int | None, top_p: float, seed: int) -> Sampler:
    if math.isinf(temperature := number(temperature, "temperature", 0)):
        raise ArgumentError("temperature must be finite. At 1 it samples as the model predicts.")
    if not 0 < (top_p := number(top_p, "top_p")) <= 1:
        raise ArgumentError(f"top_p must be above 0 and at most 1, not {top_p}.")
    if not temperature and (top_k is not None or top_p < 1):
        raise ArgumentError("top_k and top_p apply to sampling. Give a temperature too, such as 1.")
    likeliest = None if top_k is None else integer(top_k, "top_k", 1)
    return Sampler(temperature, likeliest, top_p, integer(seed, "seed", 0))
