"""The part of `Graph` that opens it in the explorer."""

from __future__ import annotations

from ynnviz.builder.base import GraphBase


class Exploring(GraphBase):
    pass
