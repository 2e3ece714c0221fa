"""The part of `Graph` that calls it from another graph."""

from __future__ import annotations

from ynnviz.builder.base import GraphBase


class Calling(GraphBase):
    pass
