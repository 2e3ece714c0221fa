"""The part of `Graph` that schedules it."""

from __future__ import annotations

from ynnviz.builder.base import GraphBase


class Scheduling(GraphBase):
    pass
