"""The `Tensor` class, and the functions that make and join tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ynncore.errors import ArgumentError, DTypeError
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value
from ynncore.graph.operator import Operator
from ynncore.ir import build
from ynncore.ir.expr import Op, Symbol
from ynncore.ir.types import Data, DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.movement.layout import Concatenate
from ynncore.ops.movement.shaping import Stack
from ynncore.ops.movement.sources import Iota
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.einsum import Einsum
from ynncore.ops.products.linear import Matmul
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import Size, integer, number, reported
from ynnviz.api.tensor.activations import Activations
from ynnviz.api.tensor.arithmetic import Arithmetic
from ynnviz.api.tensor.indexing import Indexing
from ynnviz.api.tensor.layers import Layers
from ynnviz.api.tensor.mathematics import Mathematics
from ynnviz.api.tensor.norms import Norms
from ynnviz.api.tensor.operands import Operand, TensorBase, apply, as_value, unify
from ynnviz.api.tensor.pooling import Pooling
from ynnviz.api.tensor.positions import Positions
from ynnviz.api.tensor.quantized import QuantizedMethods
from ynnviz.api.tensor.reductions import Reductions
from ynnviz.api.tensor.sequences import Sequences
from ynnviz.api.tensor.shapes import Shapes
from ynnviz.api.tensor.sorting import Sorting


class Tensor(
    Arithmetic,
    Mathematics,
    Activations,
    Reductions,
    Sorting,
    Shapes,
    Indexing,
    Layers,
    Pooling,
    Norms,
    Sequences,
    Positions,
    QuantizedMethods,
):
    """An immutable, symbolic array. Each method adds an operator, and checks shapes and types at once.

    >>> x = yv.input("x", ("N", 32, 32, 3))
    >>> x.conv2d(16, 3, stride=2).relu().mean((1, 2)).dense(10).softmax()
    Tensor(softmax: f32[N,10])
    """

    __slots__ = ()

    def numpy(self, /, **feeds: ArrayLike) -> Data:
        """The elements, evaluated with NumPy from the given inputs.

        >>> (yv.input("x", 2) + 1).numpy(x=[1, 2])
        array([2., 3.], dtype=float32)
        """
        return evaluate(Graph({"result": self.value}), feeds)["result"]

    def einsum(self, equation: str, *others: Operand, name: str | None = None) -> Tensor:
        """`yv.einsum`, with x as the first operand.

        >>> yv.constant([[1, 2], [3, 4]]).einsum("ii->").numpy()
        array(5)
        """
        return einsum(equation, self, *others, name=name)

    def __bool__(self) -> bool:
        raise DTypeError(f"{self.value} is symbolic, so Python's `if` cannot decide it. Use yv.where.")

    def __array__(self, dtype: object = None, copy: object = None) -> Data:
        raise DTypeError(f"{self.value} is symbolic, so NumPy cannot read it. Use its methods, or .numpy().")

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        from ynnviz.views.graph.tensor import draw_tensor

        return draw_tensor(self.value)._repr_mimebundle_(include, exclude) | {"text/plain": repr(self)}

    def __repr__(self) -> str:
        producer = self.value.producer
        kind = producer.operator.label if producer else "input" if self.value.is_input else "constant"
        return f"Tensor({kind}{f' {self.name!r}' if self.name else ''}: {self.value.type})"


@reported
def input(name: str, shape: Size | Sequence[Size], dtype: DTypeLike | DType = np.float32) -> Tensor:
    """A tensor that is fed when the graph runs. A string in `shape` names a size that may vary.

    >>> yv.input("tokens", ("N", 128), "int64")
    Tensor(input 'tokens': i64[N,128])
    """
    if not isinstance(name, str) or not name:
        raise ArgumentError(
            f"the first argument is the input's name, as in input('x', (1, 3)), not {name!r}."
        )
    sizes = arguments.sizes(shape)
    for size in sizes:
        if not isinstance(size, int | Symbol):
            raise ArgumentError(f"an input's size must be a number or a single name, not {size}.")
    return Tensor(Value(TensorType(DType.of(np.float32 if dtype is None else dtype), sizes), name))


@reported
def constant(data: ArrayLike, dtype: DTypeLike | DType | None = None, *, name: str | None = None) -> Tensor:
    """A copy of `data` as a tensor. An array keeps its type, and Python's floats become float32.

    >>> yv.constant([[1.0, 2.0]], name="row")
    Tensor(constant 'row': f32[1,2])
    """
    if isinstance(data, TensorBase):
        raise ArgumentError(f"{data.value} is a tensor already. To change its type, use astype.")
    return Tensor(
        as_value(data, "data", None if dtype is None else DType.of(dtype), arguments.optional_name(name))
    )


@reported
def iota(
    shape: Size | Sequence[Size],
    dtype: DTypeLike | DType = np.int64,
    *,
    axis: int | None = None,
    start: float = 0,
    step: float = 1,
    name: str | None = None,
) -> Tensor:
    """start + step·i, where i counts along `axis`, or without one through all elements in order.

    >>> yv.iota((2, 3), axis=1, start=1).numpy()
    array([[1, 2, 3],
           [1, 2, 3]])
    """
    sizes, element = arguments.sizes(shape), DType.of(dtype)
    first, stride = number(start, "start"), number(step, "step")
    if axis is None and len(sizes) > 1:
        flat = iota(build.product(sizes), dtype, start=first, step=stride)
        return flat.reshape(sizes, name=name)
    along = 0 if axis is None else normalize_axis(integer(axis, "axis"), len(sizes))
    steps = tuple(stride * (a == along) for a in range(len(sizes)))
    return Tensor(apply(Iota(sizes, element, first, steps), (), name)[0])


def _join(operator: Operator, tensors: Sequence[Operand], name: str | None) -> Tensor:
    if not isinstance(tensors, list | tuple) or not tensors:
        raise ArgumentError("the first argument must be a list of one or more tensors.")
    return Tensor(apply(operator, unify(tensors), name, in_range=True)[0])


@reported
def concatenate(tensors: Sequence[Operand], axis: int = 0, *, name: str | None = None) -> Tensor:
    """The tensors one after another along `axis`.

    >>> yv.concatenate([yv.input("a", ("N", 2)), yv.input("b", ("M", 2))]).shape
    (M + N, 2)
    """
    return _join(Concatenate(integer(axis, "axis")), tensors, name)


@reported
def stack(tensors: Sequence[Operand], axis: int = 0, *, name: str | None = None) -> Tensor:
    """Tensors of one shape, side by side along a new `axis`.

    >>> x = yv.input("x", (4, 5))
    >>> yv.stack([x, -x], axis=-1).shape
    (4, 5, 2)
    """
    return _join(Stack(integer(axis, "axis")), tensors, name)


@reported
def where(condition: Operand, x: Operand, y: Operand, *, name: str | None = None) -> Tensor:
    """x where the condition is nonzero, else y. All three broadcast.

    >>> x = yv.constant([-1.0, 2.0])
    >>> yv.where(x > 0, x, 0).numpy()
    array([0., 2.], dtype=float32)
    """
    truths = Tensor(as_value(condition, "the condition"))
    if truths.value.dtype is not DType.BOOL:
        truths = truths.astype(DType.BOOL)
    return Tensor(apply(Where(), (truths.value, *unify((x, y))), name)[0])


@reported
def minimum(x: Operand, y: Operand, *, name: str | None = None) -> Tensor:
    """The lesser of each pair. NaN wins.

    >>> yv.minimum(0, yv.constant([-1, 2])).numpy()
    array([-1,  0])
    """
    return _join(Math(Op.MIN), (x, y), name)


@reported
def maximum(x: Operand, y: Operand, *, name: str | None = None) -> Tensor:
    """The greater of each pair. NaN wins.

    >>> yv.maximum(0, yv.constant([-1, 2])).numpy()
    array([0, 2])
    """
    return _join(Math(Op.MAX), (x, y), name)


@reported
def matmul(x: Operand, y: Operand, *, name: str | None = None) -> Tensor:
    """x @ y.

    >>> yv.matmul(np.ones((5, 2)), yv.input("x", ("N", 2, 3))).shape
    (N, 5, 3)
    """
    return Tensor(apply(Matmul(), unify((x, y)), name)[0])


@reported
def einsum(equation: str, *operands: Operand, name: str | None = None) -> Tensor:
    """Sums of products, as `numpy.einsum` writes them. Operands are contracted from left to right.

    >>> yv.einsum("nij,kj->nik", yv.input("x", ("N", 2, 3)), np.ones((5, 3))).shape
    (N, 2, 5)
    """
    if not isinstance(equation, str) or not operands:
        raise ArgumentError("give an equation such as 'ij,jk->ik', and then its operands.")
    return Tensor(apply(Einsum(equation), unify(operands), name)[0])
