"""The line of the user's program from which the builder was called."""

from __future__ import annotations

import inspect
import linecache

from ynncore.graph.site import Site, SourceLine

_OWN_MODULES = ("ynnviz.api.", "ynncore.")


def calling_site() -> Site | None:
    frame = inspect.currentframe()
    while frame is not None and str(frame.f_globals.get("__name__")).startswith(_OWN_MODULES):
        frame = frame.f_back
    if frame is None:
        return None
    path, number = frame.f_code.co_filename, frame.f_lineno
    linecache.checkcache(path)  # The file may have been edited and imported again.
    return Site(SourceLine.at(path, number, linecache.getline(path, number)))
