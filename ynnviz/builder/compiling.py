"""The part of `Graph` that compiles it."""

from __future__ import annotations

from ynnviz.builder.base import GraphBase


class Compiling(GraphBase):
    pass
