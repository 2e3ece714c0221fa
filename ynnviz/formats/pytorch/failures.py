"""From the exporter's failures, which run to pages, to one error that names the user's line."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterable, Iterator

import torch

from ynncore.errors import ArgumentError, Error, UnsupportedError
from ynncore.graph.site import SourceLine
from ynncore.text import quoted
from ynnviz.formats.naming.pytorch import frames_in, users_line

_LONGEST = 400
_REMEDIES = {
    "GuardOnDataDependentSymNode|DataDependentOutput|data-dependent": (
        "Python code there depends on a tensor's values. Write it with torch.where or torch.cond."
    ),
    "No ONNX function": "ONNX has no such operator. Write that line with other functions.",
    r"\.numpy\(\)": "Only PyTorch's own functions can be traced. Write that line without NumPy.",
}
_GENERAL_REMEDY = "Rewrite it so that torch.export can trace it, or load the parts before and after it."


def export_failure(title: str, error: BaseException) -> Error:
    causes = list(_causes(error))
    root = causes[-1]
    line = _line_of_node(causes) or raised_at(root)
    text = f"{type(root).__name__}: {root}"
    remedy = next((say for mark, say in _REMEDIES.items() if re.search(mark, text)), _GENERAL_REMEDY)
    return UnsupportedError(_lines(f"PyTorch cannot export {title}.", line, _summary(root), remedy))


def example_failure(title: str, parameters: Iterable[str], error: BaseException) -> Error:
    remedy = f"Give an example that the module takes. This one went to forward as {quoted(parameters)}."
    heading = f"{title} fails on the example, in PyTorch itself."
    return ArgumentError(_lines(heading, raised_at(error), _summary(error), remedy))


def raised_at(error: BaseException) -> SourceLine | None:
    frames = traceback.extract_tb(error.__traceback__)
    return users_line([(frame.filename, frame.lineno or 0, frame.line or "") for frame in frames])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _line_of_node(causes: list[BaseException]) -> SourceLine | None:
    """After tracing, the exporter fails on a node of the trace, which remembers its line."""
    nodes = (
        frame.f_locals.get(name)
        for error in causes
        for frame, _ in traceback.walk_tb(error.__traceback__)
        for name in ("node", "n")
    )
    traces = (node.meta.get("stack_trace") for node in nodes if isinstance(node, torch.fx.Node))
    return users_line(frames_in(next(filter(None, traces), "")))


def _summary(error: BaseException) -> str:
    first = str(error).strip().partition("\n\n")[0]
    text = " ".join(re.sub(r"For more information.*|Failure message:.*", "", first).split())
    return f"{type(error).__name__}: {text[:_LONGEST]}{'…' if len(text) > _LONGEST else ''}"


def _lines(heading: str, line: SourceLine | None, summary: str, remedy: str) -> str:
    place = [] if line is None else [f"  at {line}"]
    return "\n".join((heading, *place, f"  {summary}", remedy))
