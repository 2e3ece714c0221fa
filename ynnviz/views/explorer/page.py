"""The explorer's script and style, and the explorer as one file."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Mapping
from typing import Any

from ynnviz.views import markup
from ynnviz.views.explorer.content import Content

_MODULES = (
    *("words", "sizes", "kernel", "focus", "nesting", "graph", "colours", "search", "trail", "icicle"),
    *("details", "tables", "timeline", "loops", "tabs", "controls", "main"),
)


def script() -> str:
    """Defines `explorer(element, model)`."""
    return "".join(markup.asset(f"explorer/{name}.js") for name in _MODULES)


def first_state(content: Content) -> dict[str, Any]:
    """The model that the script reads. Its entries are the widget's traits too."""
    runs = len(content.measurements)
    return {
        "overview": content.overview(),
        "runs": list(map(content.run, content.measurements)),
        "colour_names": content.colour_names(),
        "overlays": dict(content.overlays),
        "sizes": dict(content.sizes),
        "selected": [],
        "form": "authored",
        "colour": "time" if runs else "operator type",
        "run": runs - 1 if runs else None,
        "baseline": runs - 2 if runs > 1 else None,
    }


def explorer_document(content: Content, changes: Mapping[str, Any] | None = None) -> str:
    """A page that needs no kernel and no network. `changes` replace entries of the first state."""
    state = first_state(content) | dict(changes or {})
    parts = json.dumps(content.every_part(), separators=(",", ":")).encode()
    packed = base64.b64encode(gzip.compress(parts, mtime=0)).decode()
    # Inside a script element only "</" and "<!" can end or derail it.
    data = json.dumps(state, separators=(",", ":")).replace("</", "<\\/").replace("<!", "\\u003c!")
    body = (
        f"<style>{markup.asset('explorer/explorer.css')}</style><h1>{markup.escape(content.title)}</h1>"
        f'<div id="explorer"></div><script type="application/json" id="state">{data}</script>'
        f'<script type="application/gzip" id="parts">{packed}</script>'
    )
    return markup.document(content.title, body, script() + markup.asset("explorer/offline.js"), is_wide=True)
