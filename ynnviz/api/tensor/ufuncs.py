"""What NumPy's functions do with a tensor: those behind Python's operators work, and others give a hint."""

from __future__ import annotations

from typing import Any

import numpy as np

from ynncore.errors import DTypeError

_OPERATORS = {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv", np.floor_divide: "floordiv",
    np.mod: "mod", np.power: "pow", np.matmul: "matmul", np.bitwise_and: "and", np.bitwise_or: "or",
    np.bitwise_xor: "xor", np.left_shift: "lshift", np.right_shift: "rshift",
}  # fmt: skip
_SPECIAL_METHODS = {ufunc: (f"__{name}__", f"__r{name}__") for ufunc, name in _OPERATORS.items()} | {
    np.equal: ("__eq__", "__eq__"),
    np.not_equal: ("__ne__", "__ne__"),
    np.less: ("__lt__", "__gt__"),
    np.less_equal: ("__le__", "__ge__"),
    np.greater: ("__gt__", "__lt__"),
    np.greater_equal: ("__ge__", "__le__"),
}
"""For a tensor on the left, and for one on the right."""
_SPELLINGS = {
    np.absolute: "tensor.abs()",
    np.fabs: "tensor.abs()",
    np.rint: "tensor.round()",
    np.negative: "-tensor",
    np.invert: "~tensor",
    np.minimum: "yv.minimum",
    np.maximum: "yv.maximum",
}


def call_ufunc(tensor: object, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """`array * tensor` arrives here, as `np.multiply(array, tensor)`."""
    if method == "__call__" and not options and ufunc in _SPECIAL_METHODS:
        side = 0 if inputs[0] is tensor else 1
        special = getattr(tensor, _SPECIAL_METHODS[ufunc][side], None)
        return NotImplemented if special is None else special(inputs[1 - side])
    name = ufunc.__name__
    if method != "__call__":
        name, advice = f"{name}.{method}", "Use its methods, such as tensor.sum()"
    elif options:
        advice = "Leave out the options, and give the result a new name"
    elif ufunc in _SPELLINGS or hasattr(tensor, name):
        advice = f"Use {_SPELLINGS.get(ufunc, f'tensor.{name}()')}"
    else:
        advice = "Use its methods, or yv.compute"
    raise DTypeError(f"np.{name} cannot take a tensor, which is symbolic. {advice}.")
