"""Writes docs/reference/api.md from the public docstrings: `python -m tests.api_reference`."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import ynnviz as yv
from ynnviz.api.decoding.generation import Generation
from ynnviz.api.expr.reducers import Reducer
from ynnviz.api.graph.calling import Function
from ynnviz.api.results.trials import ScheduleComparison, Sweep

PAGE = Path(__file__).parent.parent / "docs/reference/api.md"
HEAD = """\
# API reference

The names in `ynnviz`, imported as `yv`. `python -m tests.api_reference` writes this page from the
docstrings, whose examples `help(yv.Tensor.conv2d)` shows, or `x.conv2d?` in a notebook. Where a call takes
`feeds` and `**named`, give the inputs as a dict, as keywords or as both.

The results of the debugger, the explorer and the animation are described with them, in
[the debugger](debugger.md), [comparisons](comparisons.md), [the explorer](explorer.md) and
[animation](animation.md). An object's `engine` is its `ynncore` counterpart, which may change between
versions.
"""
RETURNED = (Function, Generation, Reducer, ScheduleComparison, Sweep)
"""Classes that users are handed, and never name."""
INTERNAL = {"engine", "of"}


def summary(documented):
    """A docstring up to its examples, on one line."""
    return " ".join((inspect.getdoc(documented) or "").partition(">>>")[0].split())


def call(name, function):
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", f"{name}{inspect.Signature(parameters)}")


def members(kind):
    """(name, its text in the reference, its summary) for each documented public method and property."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        if name.startswith("_") or name in INTERNAL or not summary(member):
            continue
        if isinstance(member, property | cached_property):
            yield name, name, summary(member)
        elif inspect.isfunction(member):
            yield name, call(name, member), summary(member)


def table(rows):
    lines = [f"| `{text}` | {meaning} |" for text, meaning in ((a, b.replace("|", "\\|")) for a, b in rows)]
    return "\n".join(("| Name | Meaning |", "|---|---|", *lines)) if lines else ""


def class_section(title, kind, inherited=()):
    rows = [(text, meaning) for name, text, meaning in members(kind) if name not in inherited]
    return title, [summary(kind), table(rows)]


def sections():
    """(title, paragraphs) in the order of the page."""
    errors = []
    for prefix, module in (("yv", yv), ("yv.expr", yv.expr), ("yv.device", yv.device), ("yv.zoo", yv.zoo)):
        rows, classes = [], []
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) and issubclass(value, Exception):
                errors.append((name, summary(value)))
            elif inspect.isclass(value):
                classes.append(class_section(f"{prefix}.{name}", value))
            elif not inspect.ismodule(value):
                rows.append((call(name, value) if callable(value) else name, summary(value)))
        about = summary(module).removeprefix(f"`{prefix}`: ")
        yield prefix, [about[0].upper() + about[1:], table(rows)]
        yield from classes
    for kind in RETURNED:
        yield class_section(kind.__name__, kind, dir(kind.__base__) if kind.__base__ in RETURNED else ())
    yield "Errors", [table(errors)]


def reference():
    found = list(sections())
    links = " · ".join(f"[{title}](#{re.sub(r'[.]', '', title).lower()})" for title, _ in found)
    parts = (part for title, paragraphs in found for part in (f"## {title}", *paragraphs) if part)
    return "\n\n".join((HEAD.rstrip(), links, *parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
