"""Declaring an operator that the onnx package has no schema for."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from onnx import AttributeProto, helper

from ynnviz.formats.onnx.call import Converter
from ynnviz.formats.onnx.schemas import DECLARED, Schema

DOMAIN = "com.microsoft"
CONTRIBUTED: dict[tuple[str, str], Converter] = {}
"""By domain and name."""

_TYPES: dict[Any, int] = {
    int: AttributeProto.INT,
    float: AttributeProto.FLOAT,
    str: AttributeProto.STRING,
    list[int]: AttributeProto.INTS,
    list[float]: AttributeProto.FLOATS,
    list[str]: AttributeProto.STRINGS,
}
WINDOW: dict[str, Any] = {
    "auto_pad": "NOTSET",
    **dict.fromkeys(("kernel_shape", "pads", "strides", "dilations"), list[int]),
}
"""The attributes of a convolution or a pool."""


def contributed(
    kind: str, operands: str, *, domain: str = DOMAIN, requires: str = "", **attributes: Any
) -> Callable[[Converter], Converter]:
    """Register a converter, with the operator's schema.

    In `operands`, "?" marks an optional one and "*" any number. Each attribute is given as its default, or
    if it has none as its type. `requires` names those that a node must have.
    """
    names = operands.split()
    defaults = {n: helper.make_attribute(n, value) for n, value in attributes.items() if value not in _TYPES}
    DECLARED[domain, kind] = Schema(
        tuple(name.rstrip("?*") for name in names),
        frozenset(position for position, name in enumerate(names) if not name.endswith("?")),
        sys.maxsize if operands.endswith("*") else len(names),
        {
            name: defaults[name].type if name in defaults else _TYPES[value]
            for name, value in attributes.items()
        },
        frozenset(requires.split()),
        defaults,
    )

    def register(converter: Converter) -> Converter:
        CONTRIBUTED[domain, kind] = converter
        return converter

    return register
