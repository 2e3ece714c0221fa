"""matplotlib in the product's style, with no pyplot and no lasting change to its settings."""

from __future__ import annotations

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, assert_never

from ynnviz.views import style
from ynnviz.views.markup import escape, node_attribute
from ynnviz.views.scene import ROOT_STYLE, Curve, Polygon, Rectangle, Scene, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FALLBACK_FONT = "DejaVu Sans"
_MOST_PIXELS = 40e6
_LONGEST_SIDE = 32_000


@dataclass(frozen=True)
class Tag:
    """What the artist with some `gid` stands for: node ids, and the text to show on hover."""

    nodes: Sequence[int] = ()
    tooltip: str = ""


@cache
def _installed(fonts: tuple[str, ...]) -> list[str]:
    from matplotlib.font_manager import fontManager

    names = set(fontManager.get_font_names())
    return [*(font for font in fonts if font in names), _FALLBACK_FONT]


@contextmanager
def _styled() -> Iterator[None]:
    import matplotlib.rcsetup

    settings: Any = {name: value for name, value in matplotlib.rcParamsDefault.items() if name != "backend"}
    settings |= dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor"), style.INK)
    settings |= dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), style.MUTED)
    settings |= {
        "ytick.labelcolor": style.INK,
        "font.family": _installed(style.FONTS),
        "font.size": 9,
        "text.parse_math": False,
        "axes.prop_cycle": matplotlib.rcsetup.cycler(color=style.SERIES),
        "axes.facecolor": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.titlesize": 10,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "grid.alpha": 0.25,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "ynnviz",
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@contextmanager
def new_figure(width: float = 9, height: float = 3) -> Iterator[Figure]:
    """A figure of that many inches. What is drawn inside the block takes the product's style."""
    from matplotlib.figure import Figure

    with _styled():
        yield Figure((width, height), layout="constrained")


def figure_bytes(figure: Figure, kind: str) -> bytes:
    """The figure as a "png" or "pdf" file."""
    width, height = figure.get_size_inches()
    dpi = min(192, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    stream = io.BytesIO()
    with _styled():
        figure.savefig(stream, format=kind, dpi=dpi, facecolor=style.PAPER)
    return stream.getvalue()


def pdf_pages(figures: Sequence[Figure]) -> bytes:
    """A PDF file with a page for each figure."""
    from matplotlib.backends.backend_pdf import PdfPages

    stream = io.BytesIO()
    with _styled(), PdfPages(stream) as pages:
        for figure in figures:
            figure.savefig(pages, format="pdf", facecolor=style.PAPER)
    return stream.getvalue()


def figure_svg(figure: Figure, tags: Mapping[str, Tag]) -> str:
    """The figure as SVG whose text follows the theme, and whose tagged artists carry node ids."""
    stream = io.StringIO()
    with _styled():
        figure.savefig(stream, format="svg", facecolor="none")
    svg = stream.getvalue()
    # matplotlib's one style rule selects *, which would restyle the page around an inline drawing.
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.S)
    svg = svg.replace("<svg ", f'<svg style="{ROOT_STYLE}" stroke-linejoin="round" ', 1)
    svg = re.sub(f'(<[^<>]*?(?:fill|stroke): ){style.INK}(?=[;"])', r"\1currentColor", svg)
    svg = svg.replace(f"'{_FALLBACK_FONT}';", "Helvetica, Arial, sans-serif;")

    def tagged(match: re.Match[str]) -> str:
        if (tag := tags.get(match[1])) is None:
            return "<g>"
        return f'<g class="yv-mark"{node_attribute(tag.nodes)}><title>{escape(tag.tooltip)}</title>'

    return re.sub(r'<g id="([^"]*)">', tagged, svg)


def scene_figure(scene: Scene) -> Figure:
    """The same shapes as matplotlib artists, for PNG and PDF."""
    from matplotlib import patches, text
    from matplotlib.path import Path
    from matplotlib.transforms import Affine2D

    points_per_pixel = 72 / 96
    with new_figure(scene.width / 96, scene.height / 96) as figure:
        figure.set_layout_engine("none")
        place = Affine2D().scale(1 / scene.width, -1 / scene.height).translate(0, 1) + figure.transFigure
        common: dict[str, Any] = {"transform": place, "zorder": 1}
        for shape in (shape for group in scene.groups for shape in group.shapes):
            artist: Any
            match shape:
                case Rectangle(x, y, width, height, fill, stroke, radius, dashed, weight):
                    corners = f"round,pad=0,rounding_size={radius}" if radius else "square,pad=0"
                    artist = patches.FancyBboxPatch(
                        (x, y), width, height, corners, fc=fill, ec=stroke, lw=0.75 * weight
                    )
                    artist.set_linestyle("--" if dashed else "-")
                case Text(x, y, words, size, colour, bold, anchor, monospace):
                    fonts = _installed(style.MONOSPACE if monospace else style.FONTS)
                    size *= points_per_pixel * (0.87 if fonts[0] == _FALLBACK_FONT else 1)
                    side = {"start": "left", "middle": "center", "end": "right"}[anchor]
                    artist = text.Text(x, y, words, color=colour, size=size, family=fonts, ha=side)
                    artist.set_fontweight("bold" if bold else "normal")
                case Curve(points, stroke):
                    path = Path(points, [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)])
                    artist = patches.PathPatch(path, fc="none", ec=stroke, lw=0.9)
                case Polygon(points, fill, stroke):
                    artist = patches.Polygon(points, fc=fill, ec=stroke, lw=0.75)
                case _:
                    assert_never(shape)
            artist.update(common)
            figure.add_artist(artist)
    return figure
