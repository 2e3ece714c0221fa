"""The part of `Graph` that rewrites it and explains the rewrites."""

from __future__ import annotations

from ynncore.passes.driver import optimize
from ynncore.passes.history import History
from ynnviz.builder.base import GraphBase


class Optimizing(GraphBase):
    def optimize(self, fuse: bool = True) -> History:
        """The rewrites that `compile` applies to this graph."""
        return optimize(self.engine, fuse)
