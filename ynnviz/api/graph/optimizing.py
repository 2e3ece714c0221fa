"""The part of `Graph` that rewrites it and explains the rewrites."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from ynncore.errors import UnsupportedError
from ynnviz.api.common.answer import Answer
from ynnviz.api.common.arguments import flag
from ynnviz.api.common.base import GraphBase

if TYPE_CHECKING:
    from ynnviz.api.results.history import History


class Optimizing(GraphBase):
    def optimize(self, fuse: bool = True) -> History[Self]:
        """The rewrites that `compile` applies to this graph. The result's `.graph` is the optimized one."""
        from ynncore.passes.driver import optimize
        from ynnviz.api.results.history import History

        record = optimize(self.engine, fuse)
        return History(record, self.of(record.graph))

    def why_not(self, name: str) -> Answer:
        """Why the named operator was or was not folded, or merged with its neighbours."""
        return self.optimize().why_not(name)

    def to_fp16(self, force: bool = False, keep: str | Iterable[str] = ()) -> Self:
        """The graph with fp16 weights and inner values, and the same inputs and outputs.

        Operators named in `keep` stay in fp32. So do chains that fp16 would overflow or round, such as a
        square up to its root, unless `force` is set; the result's `precision()` lists them. If any other
        operator cannot use fp16, this warns with the reason and gives the graph unchanged, or with `force`
        raises `UnsupportedError`.

        >>> graph = yv.Graph(y=yv.input("x", (1, 8)).dense(4, name="head")).to_fp16()
        >>> [(node, node.outputs[0]) for node in graph.engine.nodes]
        [(convert 'x_to_f16', f16[1,8]), (dense 'head', f16[1,4]), (convert 'y_to_f32', f32[1,4])]
        """
        from ynncore.passes.half import to_fp16

        kept = self.engine.lookup.nodes(keep, "to_fp16")
        try:
            return self.of(to_fp16(self.engine, kept, flag(force, "to_fp16: force")))
        except UnsupportedError as error:
            if force:
                raise UnsupportedError(f"to_fp16: {error}") from None
            warnings.warn(f"to_fp16 left the graph as it is: {error}", stacklevel=2)
            return self
