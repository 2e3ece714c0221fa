"""Writes docs/reference/operators.md from the definitions: `python -m tests.operator_reference`."""

import inspect
from dataclasses import MISSING, fields
from itertools import groupby
from pathlib import Path

from tests.operator_examples import FAMILIES
from ynncore.errors import Error
from ynncore.graph.node import TensorType, signature_of
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Symbol
from ynncore.ir.stage import Array, stages_of
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Math

PAGE = Path(__file__).parent.parent / "docs/reference/operators.md"

_INTRODUCTION = """\
# Operators

These are the operators that graphs are made of, whether [built](builder.md) or loaded from a file.
A *primitive* is defined by index expressions, and a *composite* by other operators. Shapes, NumPy
evaluation and machine code all derive from those definitions, and so does this page:
`python -m tests.operator_reference` writes it.

Each entry works through one example, in which capital letters are symbolic sizes, and definitions call
the inputs x, y, z, u, v in order. *Types* are those that may replace the first numeric type among its
inputs. Narrow floats (f16, bf16 and the two f8 formats) are computed in f32. *Checks* wait for reshape
if the sizes are symbolic.
"""
_ELEMENTS = [dtype for dtype in DType if dtype is not DType.INDEX]
_GROUPS = {
    "all": set(_ELEMENTS),
    "integers": {dtype for dtype in _ELEMENTS if dtype.is_integer},
    "floats": {dtype for dtype in _ELEMENTS if dtype.is_float},
}


def parse_type(text):
    """A type as it prints, such as "f32[N,3]" or "qi8[4]"."""
    label, sizes = text.rstrip("]").split("[")
    shape = tuple(int(size) if size.isdigit() else Symbol(size) for size in sizes.split(",") if size)
    return TensorType(
        DType[label.removeprefix("q").upper()], shape, Quantization(0.5, 0) if label[0] == "q" else None
    )


def _types(operator, inputs):
    varied = next(x.dtype for x in inputs if x.dtype is not DType.BOOL)

    def accepts(dtype):
        retyped = (TensorType(dtype, x.shape, x.quantization) if x.dtype is varied else x for x in inputs)
        try:
            signature_of(operator, tuple(retyped))
        except Error:
            return False
        return True

    accepted, words = set(filter(accepts, _ELEMENTS)), []
    for word, group in _GROUPS.items():
        if group <= accepted:
            words.append(word)
            accepted -= group
    return ", ".join(words + [str(dtype) for dtype in _ELEMENTS if dtype in accepted])


def _stages(operator, inputs):
    outputs = operator.define(
        *(Array(name, x.dtype, x.shape) for name, x in zip("xyzuvw", inputs, strict=False))
    )
    return [repr(stage) for stage in stages_of([outputs] if isinstance(outputs, Array) else outputs)]


def _call(operator):
    given = (f"{name}={value}" for name, value in operator.attributes.items())
    return f"{operator.label}({', '.join(given)})"


def _entry(operator, inputs):
    kind, signature = type(operator), signature_of(operator, inputs)
    attributes = (
        f"`{field.name}`" if field.default is MISSING else f"`{field.name}={field.default!r}`"
        for field in fields(operator)
        if field.repr
    )
    shapes = " -> ".join(", ".join(map(str, side)) or "nothing" for side in (inputs, signature.outputs))
    facts = {
        "Attributes": ", ".join(attributes),
        "Types": _types(operator, inputs) if inputs else "",
        "Example": f"`{_call(operator)}`" if operator.attributes else "",
        "Shapes": f"`{shapes}`",
        "Checks": ", ".join(dict.fromkeys(f"`{check.condition}`" for check in signature.checks)),
    }
    if signature.decomposition is None:
        facts["Definition"] = "; ".join(f"`{stage}`" for stage in _stages(operator, inputs))
    else:
        runs = groupby(node.operator.label for node in signature.decomposition.nodes)
        steps = ((label, len(list(run))) for label, run in runs)
        facts["Decomposition"] = " → ".join(label + f" ×{count}" * (count > 1) for label, count in steps)
    lines = (f"- {heading}: {fact}" for heading, fact in facts.items() if fact)
    formula = inspect.getdoc(kind).replace("*", "\\*")
    return f"### {operator.label}\n\n{formula}\n\n" + "\n".join(lines) + "\n"


def _table(examples):
    rows = ["| Operator | Definition | Types |", "|---|---|---|"]
    for operator, inputs in examples:
        scalars = tuple(TensorType(x.dtype, ()) for x in inputs)
        body = _stages(operator, scalars)[0].split(" = ", 1)[1].replace("[]", "").replace("|", "\\|")
        rows.append(f"| {operator.label} | `{body}` | {_types(operator, inputs)} |")
    return "\n".join(rows) + "\n"


def reference():
    parts = [_INTRODUCTION]
    for family, listed in FAMILIES.items():
        examples = [(operator, tuple(map(parse_type, inputs.split()))) for operator, inputs in listed]
        parts.append(f"## {family}\n")
        if all(isinstance(operator, Math) for operator, _ in examples):
            parts += ["Each is applied element by element, to operands that broadcast as in NumPy.\n"]
            parts += [inspect.getdoc(type(examples[0][0].op)).split("\n\n", 1)[1] + "\n", _table(examples)]
        else:
            parts += [_entry(*example) for example in examples]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
