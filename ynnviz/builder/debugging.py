"""The part of `Graph` that looks inside a run."""

from __future__ import annotations

from ynnviz.builder.base import GraphBase


class Debugging(GraphBase):
    pass
