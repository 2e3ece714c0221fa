"""The loop that chooses a token and feeds it back."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from time import perf_counter_ns

from ynncore.decoding.sampling import Sampler
from ynncore.decoding.session import Session
from ynncore.runtime.executable import Progress


@dataclass(frozen=True, slots=True)
class Token:
    """`position` counts the tokens before it. `kernel_ns` is the part of its time that kernels took.

    The first one's times include the prompt, but no compiling.
    """

    id: int
    position: int
    probability: float
    time_ns: int
    kernel_ns: int
    text: str = ""


def generate(
    session: Session, ids: list[int], count: int, sampler: Sampler, stop: Container[int], progress: Progress
) -> Iterator[Token]:
    """Up to `count` tokens, each appended to `ids`. `progress` hears of the prompt and of them."""
    code, total = session.code, len(ids) + count
    session.reserve(total)
    while len(ids) < total:
        start, session.stopwatch.total_ns = perf_counter_ns() - code.compile_ns, 0
        chosen, probability = sampler.choose(session.last_logits(ids, lambda done, _: progress(done, total)))
        time_ns = perf_counter_ns() - code.compile_ns - start
        token = Token(chosen, len(ids), probability, time_ns, session.stopwatch.total_ns)
        ids.append(chosen)
        yield token
        if chosen in stop:
            return
