"""The page that explains one element: cells, arithmetic and receptive field."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ynncore.counts import ceil_div
from ynnviz.debug.explain.cells import Field
from ynnviz.debug.explain.derivation import WEIGHTS_ONLY, DerivationStep, StepOperand, cell_text, number_text
from ynnviz.debug.explain.explanation import Explanation
from ynnviz.debug.run.storage import Encoding, channel_axis
from ynnviz.views import style
from ynnviz.views.debug.cells import Target, draw_cells, plane_axes
from ynnviz.views.graph import describe
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width
from ynnviz.views.table import Row, draw_table

_LONGEST_CHAIN, _MOST_STEPS, _MOST_FIELDS = 4, 60, 4
_FIELD_CELLS, _FIELD_PIXELS = 48, 192
_INDENT = "\N{EM SPACE}"


def draw_explanation(explanation: Explanation) -> Page:
    return explanation_page(explanation, follow=True)[0]


def explanation_page(explanation: Explanation, follow: bool) -> tuple[Page, list[Target]]:
    """With `follow`, an operator that reads one computed cell is preceded by that cell's derivation."""
    chain = [explanation]
    while follow and len(chain) < _LONGEST_CHAIN and _reads_one_result(chain[0]):
        chain.insert(0, chain[0].follow())
    cells, targets = draw_cells(chain[0])
    pictures = [cells]
    if explanation.steps:
        pictures += [
            _steps(chain),
            *(_field(explanation, name) for name in list(explanation.receptive_field)[:_MOST_FIELDS]),
        ]
    title = cell_text(describe.short_name(explanation.name), explanation.index)
    facts = [(title, number_text(explanation.value))]
    if own := explanation.parameters.get(explanation.name):
        facts.append(("stands for", f"{(int(explanation.value) - own[1]) * own[0]:.6g}"))
    for link in chain:
        if link.accumulator is not None:
            facts.append(("int32 accumulator", str(link.accumulator)))
        numbers = (("multiplier", link.multiplier), ("before rounding", link.before_rounding))
        facts += [(label, f"{number:.6g}") for label, number in numbers if number is not None]
        if link.before_rounding is not None:
            facts.append(("saturated", "yes" if link.saturated else "no"))
    return Page(title, tuple(pictures), tuple(facts)), targets


def _reads_one_result(explanation: Explanation) -> bool:
    operands = explanation.computed_operands
    is_single = sum(len(cells.indices) for cells in operands.values()) == len(operands) == 1
    return is_single and explanation.run.names[next(iter(operands))].producer is not None


def _steps(chain: list[Explanation]) -> Picture:
    rows = []
    for link in chain:
        assert link.tensor.producer is not None
        heading = describe.operator_list(link.run.graph, [link.tensor.producer])
        rows.append(Row((heading, "", "", "", ""), style.tint(style.BLUE), bold=True))
        for name, (scale, zero) in link.parameters.items():
            cells = (
                f"scale {scale:.6g}, zero point {zero}",
                "",
                "",
                "",
                f"{describe.short_name(name)} {link.run.names[name].type}",
            )
            rows.append(Row(cells))
        if hidden := max(len(link.steps) - _MOST_STEPS, 0):
            rows.append(Row((f"{hidden:,} earlier steps", "", "", "", ""), faint=True))
        rows += [row for step in link.steps[hidden:] for row in _rows(step)]
    return draw_table("Arithmetic", ("step", "value", "running", "", "reads"), rows, numeric=(1, 2))


def _rows(step: DerivationStep) -> Iterator[Row]:
    terms = () if step.note == WEIGHTS_ONLY else step.terms
    for term in terms:
        formula = " × ".join(number_text(factor.value) for factor in term.factors)
        running = "" if term.running is None else number_text(term.running)
        note = f"term {term.position + 1:,}"
        yield Row((f"{_INDENT}{formula}", number_text(term.value), running, note, _sources(term.factors)))
    if terms and step.count > len(terms):
        yield Row((f"{_INDENT}and {step.count - len(terms):,} smaller terms", "", "", "", ""), faint=True)
    is_odd = "saturated" in step.note or not np.isfinite(float(step.value))
    fill = style.tint(style.VERMILION, 0.3) if is_odd else None
    yield Row((step.formula, number_text(step.value), "", step.note, _sources(step.operands)), fill)


def _sources(operands: tuple[StepOperand, ...]) -> str:
    operands = tuple(cell for operand in operands for cell in operand.cells or (operand,))
    texts = (
        "padding" if x.padding else cell_text(style.shorten(describe.short_name(x.name), 24), x.index or ())
        for x in operands
    )
    read = (text for text, x in zip(texts, operands, strict=True) if x.padding or x.index is not None)
    return ", ".join(dict.fromkeys(read))


def _field(explanation: Explanation, name: str) -> Picture:
    """The input as a grey image, tinted where it can reach the element."""
    run, field = explanation.run, explanation.receptive_field[name]
    value = run.graph.inputs[name]
    real = np.nan_to_num(Encoding.of(run.graph, value).real(run[value]), posinf=0, neginf=0)
    axes = plane_axes(real.shape, channel_axis(run.graph, value))
    others = tuple(axis for axis in range(real.ndim) if axis not in axes)
    plane = real[np.ix_(*(np.arange(n) if a in axes else field[a] for a, n in enumerate(real.shape)))]
    plane = np.atleast_2d(plane.mean(others))
    reached = [np.isin(np.arange(real.shape[axis]), field[axis]) for axis in axes]
    step = ceil_div(max(plane.shape), _FIELD_CELLS)
    starts = [np.arange(0, extent, step) for extent in plane.shape]
    lines = [np.ones(1, bool)] * (2 - len(axes)) + reached
    down, across = (np.logical_or.reduceat(line, at) for line, at in zip(lines, starts, strict=True))
    plane = plane[::step, ::step]
    shades = (plane - plane.min()) / (np.ptp(plane) or 1)
    side = max(min(_FIELD_PIXELS // max(plane.shape), 20), 8 if len(plane) == 1 else 0)
    shapes: list[Shape] = []
    for (row, column), shade in np.ndenumerate(np.nan_to_num(shades)):
        fill = style.mix("#555b63", style.NEUTRAL, shade)
        fill = style.mix(fill, style.ORANGE, 0.6) if down[row] and across[column] else fill
        shapes.append(Rectangle(6 + column * side, 6 + row * side, side + 0.4, side + 0.4, fill))
    texts, left = list(_extents(field, real.shape)), 26 + plane.shape[1] * side
    shapes += [Text(left, 18 + 17 * line, text) for line, text in enumerate(texts)]
    width = left + max((text_width(text, 11) for text in texts), default=0) + 8
    scene = Scene(width, max(len(plane) * side, 17 * len(texts)) + 12, [Group(shapes)])
    return Picture.of_scene(scene, "Receptive field", caption=f"in '{describe.short_name(name)}'")


def _extents(field: Field, shape: tuple[int, ...]) -> Iterator[str]:
    for axis, (positions, extent) in enumerate(zip(field, shape, strict=True)):
        span = f"{positions[0]} to {positions[-1]}" if len(positions) > 1 else f"{positions[0]}"
        yield f"axis {axis}: {span} ({len(positions):,} of {extent:,})"
