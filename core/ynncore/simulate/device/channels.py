"""Bounded channels and command queues. Each value, free slot and command carries its sender's past."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

from ynncore.ir.device import Channel
from ynncore.simulate.device.teams import Turns, Wait
from ynncore.simulate.hazards import Site
from ynncore.simulate.strands import Strand, Thread, knowledge


class Token(NamedTuple):
    strand: Strand
    step: int
    content: Any = None


def publish(thread: Thread, contents: Sequence[Any]) -> list[Token]:
    """Tokens that order what the thread has done so far before whoever takes them."""
    tokens = [Token(thread.strand, thread.step, content) for content in contents]
    thread.follow()
    return tokens


def take(thread: Thread, tokens: Sequence[Token], kind: str, line: int) -> None:
    thread.wait_until(max((token.step for token in tokens), default=0), kind, line)
    thread.follow(knowledge([thread.strand, *(token.strand for token in tokens)]))


class Fifo:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._values: deque[Token] = deque()
        self._vacated: deque[Token] = deque()
        self._unused = channel.capacity

    def send(self, thread: Thread, site: Site, values: Sequence[Any]) -> Iterator[Wait]:
        def has_room() -> bool:
            return len(self._values) + len(values) <= self._channel.capacity

        if not has_room():
            yield Wait(thread, site, has_room, lambda: self._reason(f"to send {len(values)} to"))
        fresh = min(self._unused, len(values))
        self._unused -= fresh
        take(thread, [self._vacated.popleft() for _ in values[fresh:]], "stalled", site.line)
        thread.spend(1, "channel", site.line)
        self._values += publish(thread, values)

    def receive(
        self, thread: Thread, site: Site, count: int, advance: int
    ) -> Generator[Wait, None, list[Any]]:
        def has_values() -> bool:
            return len(self._values) >= count

        if not has_values():
            yield Wait(thread, site, has_values, lambda: self._reason(f"to receive {count} from"))
        window = [self._values[position] for position in range(count)]
        take(thread, window, "stalled", site.line)
        thread.spend(1, "channel", site.line)
        self._vacated += publish(thread, [self._values.popleft().content for _ in range(advance)])
        return [token.content for token in window]

    def _reason(self, action: str) -> str:
        name, capacity = self._channel.name, self._channel.capacity
        return f"{action} channel '{name}', which holds {len(self._values)} of at most {capacity}"


class Queue:
    """Runs commands in order on a thread of its own."""

    def __init__(self, thread: Thread, turns: Turns) -> None:
        self.thread, self._turns = thread, turns
        self._commands: deque[Token] = deque()

    def issue(self, issuer: Thread, command: Callable[[], Iterator[Wait]]) -> None:
        self._commands += publish(issuer, [command])
        if len(self._commands) == 1:
            self._turns.start(self._work())

    def drain(self, issuer: Thread, line: int) -> Iterator[Wait]:
        if self._commands:
            yield Wait(issuer, None, lambda: not self._commands)
        take(issuer, publish(self.thread, [None]), "idle", line)

    def _work(self) -> Iterator[Wait]:
        while self._commands:
            take(self.thread, [self._commands[0]], "idle", 0)
            yield from self._commands[0].content()
            self._commands.popleft()
