"""Users' own operators, written element by element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from ynncore.ir.types import DType
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import Size
from ynnviz.api.expr import expr as expr  # It gives elements their methods.
from ynnviz.api.expr.callbacks import axes_for, elements_of, kind_of, reporting
from ynnviz.api.expr.definitions import Definitions
from ynnviz.api.expr.reducers import reduce_axis, reducer
from ynnviz.api.expr.scanning import scan
from ynnviz.api.tensor.operands import apply
from ynnviz.api.tensor.scalar import Scalar, defining, unwrap
from ynnviz.api.tensor.tensor import Tensor

__all__ = ["compute", "reduce_axis", "reducer", "scan"]


def compute(
    shape: Size | Sequence[Size],
    element: Callable[..., Any],
    *,
    dtype: DTypeLike | DType | None = None,
    name: str | None = None,
) -> Any:
    """The tensor whose element at (i, j, ...) is `element(i, j, ...)`; or several, if that is a tuple.

    The function runs once, on symbolic indices. Its parameters name the axes, for schedules to use.

    >>> t = yv.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> yv.compute((2, 2), lambda i, j: t[i, j] + t[i + 1, j]).numpy()
    array([[ 4.,  6.],
           [ 8., 10.]], dtype=float32)
    """
    with reporting("compute", name):
        axes = axes_for(element, arguments.sizes(shape), 0)
        target = None if dtype is None else DType.of(dtype)
    with defining():
        result = element(*map(Scalar, axes))
    with reporting("compute", name):
        shown = [unwrap(item, target if isinstance(item, float) else None) for item in elements_of(result)]
        definitions = Definitions(kind_of(element, "compute"))
        for body in [definitions.prepare(axes, body) for body in shown]:
            definitions.add(definitions.kind, axes, body, target)
        tensors = tuple(map(Tensor, apply(*definitions.operator(len(shown), shown), name)))
    return tensors if isinstance(result, tuple | list) else tensors[0]
