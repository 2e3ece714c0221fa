"""Inputs as users give them: a dict, keywords or both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ynncore.errors import ArgumentError


def merged_feeds(feeds: Mapping[str, Any] | None, named: Mapping[str, Any]) -> Mapping[str, Any]:
    if feeds is None:
        return named
    if not isinstance(feeds, Mapping):
        kind = type(feeds).__name__
        raise ArgumentError(f"inputs go by name, as x=array or {{'x': array}}, but got a bare {kind}.")
    if twice := [name for name in named if name in feeds]:
        raise ArgumentError(f"input '{twice[0]}' is given twice.")
    return {**feeds, **named} if named else feeds
