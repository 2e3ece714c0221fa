"""HTML and SVG fragments in which users' text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynnviz.views.style import printable

_CANVAS = re.compile(r'<div class="yv-canvas">\s*(<svg.*?</svg>)\s*</div>', re.DOTALL)
_INLINE = "this.outerHTML = decodeURIComponent(this.src.slice(this.src.indexOf(',') + 1))"


def escape(text: str) -> str:
    return html.escape("\n".join(map(printable, text.split("\n"))))


class NodeIds:
    """The ids by which all drawings of one graph refer to its nodes: their places in `graph.nodes`."""

    def __init__(self, graph: Graph) -> None:
        self._ids = {node: index for index, node in enumerate(graph.nodes)}

    def __call__(self, nodes: Iterable[Node]) -> tuple[int, ...]:
        return tuple(self._ids[node] for node in nodes if node in self._ids)


def node_attribute(ids: Sequence[int]) -> str:
    """The attribute that links an element to nodes, with a space before it."""
    return f' data-nodes="{" ".join(map(str, ids))}"' if ids else ""


@cache
def asset(name: str) -> str:
    return (files("ynnviz.views") / "assets" / name).read_text(encoding="utf-8")


def styled(body: str) -> str:
    """A fragment for a notebook. The last two classes keep MathJax away from names that hold a $."""
    return (
        f'<div class="ynnviz tex2jax_ignore mathjax_ignore"><style>{asset("views.css")}</style>{body}</div>'
    )


def for_notebook(body: str) -> str:
    """A fragment that is a picture in an untrusted notebook too, which strips SVG, styles and scripts.

    Each drawing goes as an image, and turns back into SVG, with its tooltips and the theme's colours, where
    scripts may run.
    """
    return styled(_CANVAS.sub(lambda match: f'<div class="yv-canvas">{image(match[1], _INLINE)}</div>', body))


def image(svg: str, onload: str = "") -> str:
    address = svg.translate({ord(character): f"%{ord(character):02X}" for character in '%#"&\n'})
    script = f' onload="{onload}"' if onload else ""
    return f'<img alt="drawing" style="max-width:100%"{script} src="data:image/svg+xml,{address}">'


def with_fallback(body: str, svg: str) -> str:
    """For HTML that needs its styles. Where those are stripped, it stays hidden and `svg` shows."""
    hidden = 'hidden style="display:none"'  # JupyterLab strips the first, and other viewers the second.
    return f'<div class="yv-unstyled">{image(svg)}</div><div class="yv-styled" {hidden}>{body}</div>'


def document(title: str, body: str, script: str | None = None, is_wide: bool = False) -> str:
    """A whole page that needs no network. The default script adds hover, selection and zoom."""
    script = script or f"{asset('interact.js')}\ninteract(document.querySelector('.ynnviz'));"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title>'
        f"<style>{asset('page.css')}</style></head>"
        f'<body class="{"yv-wide" if is_wide else "yv-page"}">{styled(body)}'
        f"<script>{script}</script></body></html>\n"
    )


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """A row of (label, colour) swatches."""
    swatches = "".join(
        f'<span><i style="display:inline-block;width:11px;height:11px;background:{escape(colour)}"></i>'
        f"{escape(label)}</span> "
        for label, colour in entries
    )
    return f'<div class="yv-legend">{swatches}</div>' if swatches else ""
