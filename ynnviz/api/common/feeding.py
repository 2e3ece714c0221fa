"""Inputs as users give them: a dict, keywords or both."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from ynncore.arrays import entries_of
from ynncore.errors import ArgumentError

T = TypeVar("T")


def merged_feeds(feeds: Mapping[str, Any] | None, named: Mapping[str, Any]) -> Mapping[str, Any]:
    if feeds is None:
        return named
    if not isinstance(feeds, Mapping):
        kind = type(feeds).__name__
        raise ArgumentError(f"inputs go by name, as x=array or {{'x': array}}, but got a bare {kind}.")
    if twice := [name for name in named if name in feeds]:
        raise ArgumentError(f"input '{twice[0]}' is given twice.")
    return {**entries_of(feeds), **named} if named else entries_of(feeds)


def feeds_and_option(
    inputs: Collection[str], feeds: Mapping[str, Any] | None, named: Mapping[str, Any], name: str, option: T
) -> tuple[Mapping[str, Any], T | None]:
    """The feeds, and the keyword option `name`. If an input of that name is still missing, it is that."""
    given = merged_feeds(feeds, named)
    is_plain_option = isinstance(option, Mapping) or (isinstance(option, int) and not given)
    if option is None or name not in inputs or name in given or is_plain_option:
        return given, option
    return {**given, name: option}, None
