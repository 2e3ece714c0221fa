"""The ways of running an engine graph. Each turns it into a function from feeds to outputs."""

import ynnviz as yv


def evaluated(graph):
    return yv.Graph.of(graph).evaluate


def compiled(graph):
    return yv.Graph.of(graph).compile().run


def unfused(graph):
    return yv.Graph.of(graph).compile(fuse=False).run
