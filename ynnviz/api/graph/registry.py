"""The `Registry` class: users' implementations of operators, by name."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial, wraps
from reprlib import repr as brief
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from ynncore.errors import ArgumentError
from ynncore.graph.node import TensorType, Value
from ynncore.ir.types import DType
from ynncore.ops.user import registry as kernels
from ynncore.ops.user.python import PythonFunction
from ynncore.passes.kernels import swap_kernels
from ynnviz.api.common import arguments
from ynnviz.api.common.calling_line import calling_site
from ynnviz.api.graph.graph import Graph
from ynnviz.api.tensor.operands import TensorBase, apply, as_value, real_type
from ynnviz.api.tensor.tensor import Tensor

Function: TypeAlias = Callable[..., Any]
Operands: TypeAlias = Sequence[Value | None]


class Registry(kernels.Registry):
    """Operators by name: the built-in ones, those of `base`, and its own. Registering again replaces.

    Pass it to `yv.load` or `compile`, to supply an operator that a model needs or to swap a built-in one.

    >>> registry = yv.Registry()
    >>> @registry.define("Swish")
    ... def swish(x, beta=1.0):
    ...     return x * (beta * x).sigmoid()
    >>> swish(yv.input("x", 4), beta=2.0)
    Tensor(Swish: f32[4])
    """

    def __init__(self, base: Registry | None = None) -> None:
        kernels.kernels_of(base)
        super().__init__(base)

    def define(self, name: str, function: Function | None = None) -> Any:
        """Register a function from tensors to a tensor, or to a tuple of them. It is also a decorator.

        It takes the operands, then the attributes by name, and may use `yv.compute` and any operator.
        The result is a function that applies the operator.
        """
        _check_name(name)
        if function is None:
            return partial(self.define, name)

        def define(operands: Operands, attributes: Mapping[str, Any]) -> list[Value]:
            returned = function(*_tensors(operands), **attributes)
            results = arguments.listed(returned) if isinstance(returned, tuple | list) else (returned,)
            if not results or not all(isinstance(result, TensorBase) for result in results):
                raise ArgumentError(
                    f"its definition must return tensors, not {brief(returned)}. "
                    "For a function on NumPy arrays, use Registry.opaque."
                )
            return [result.value for result in results]

        return self._add(name, function, define)

    def opaque(
        self,
        name: str,
        function: Function | None = None,
        *,
        shape: Function | None = None,
        dtype: DTypeLike | Sequence[DTypeLike] | None = None,
    ) -> Any:
        """Register a NumPy or numba function, which runs in Python between kernels. It is also a decorator.

        `shape` takes the operands as tensors, and any attributes that it names. It gives the result's
        shape, or a list of shapes for several results. Shape and type default to the first operand's.

        >>> registry = yv.Registry()
        >>> median = registry.opaque("Median", lambda a: np.median(a, axis=1), shape=lambda x: x.shape[:1])
        >>> median(yv.constant([[3.0, 1.0, 2.0]])).numpy()
        array([2.], dtype=float32)
        """
        _check_name(name)
        if function is None:
            return partial(self.opaque, name, shape=shape, dtype=dtype)
        if shape is not None and not callable(shape):
            raise ArgumentError(f"shape must be a function such as lambda x: x.shape, not {brief(shape)}.")
        dtypes = None if dtype is None else tuple(map(DType.of, arguments.listed(dtype)))

        def define(operands: Operands, attributes: Mapping[str, Any]) -> Sequence[Value]:
            present = [value for value in operands if value is not None]
            if not present and (shape is None or dtypes is None):
                raise ArgumentError("it has no operands, so it must be registered with a shape and a dtype.")
            shapes = [present[0].shape] if shape is None else _shapes(shape, function, operands, attributes)
            types = dtypes or (real_type(present[0]),)
            if len(types) not in (1, len(shapes)):
                raise ArgumentError(f"its shape rule gives {len(shapes)} shape(s) for {len(types)} dtypes.")
            outputs = tuple(map(TensorType, types * (len(shapes) // len(types)), shapes))
            absent = tuple(place for place, value in enumerate(operands) if value is None)
            run = partial(_run, function, absent, dict(attributes))
            return apply(PythonFunction(name, run, outputs), present, None)

        return self._add(name, function, define)

    def _add(
        self, name: str, function: Function, define: Callable[[Operands, Mapping[str, Any]], Sequence[Value]]
    ) -> Function:
        if not callable(function):
            raise ArgumentError(f"'{name}' needs a function, not {brief(function)}.")
        self._own[name] = kernels.Implementation(name, _signature(function), define)
        return wraps(function, updated=())(_applier(self._own[name]))

    def apply(self, graph: Graph) -> Graph:
        """The graph with this registry's kernels in place of the operators of the same names.

        >>> registry = yv.Registry()
        >>> _ = registry.define("relu", lambda x: x.abs())
        >>> registry.apply(yv.Graph(y=yv.input("x", 2).relu())).evaluate(x=[-1, 2])["y"]
        array([1., 2.], dtype=float32)
        """
        if not isinstance(graph, Graph):
            raise ArgumentError(f"apply takes a yv.Graph, not {type(graph).__name__}.")
        return Graph.of(swap_kernels(graph.engine, self.kernels))

    def __getitem__(self, name: str) -> Function:
        """The function that applies the operator of that name."""
        if name in self.kernels:
            return _applier(self.kernels[name])
        if name in _built_in():
            return _built_in()[name]
        similar = difflib.get_close_matches(str(name), list(self), 3)
        hint = f" Did you mean {' or '.join(map(repr, similar))}?" if similar else ""
        raise ArgumentError(f"no operator is registered as {name!r}.{hint}")

    def __iter__(self) -> Iterator[str]:
        return iter({**self.kernels, **_built_in()})

    def __repr__(self) -> str:
        own = "".join(f"{name}{kernel.signature}, " for name, kernel in self.kernels.items())
        return f"<Registry: {own}{len(_built_in().keys() - self.kernels.keys())} built-in operators>"


@cache
def _built_in() -> dict[str, Function]:
    methods = inspect.getmembers(Tensor, inspect.isfunction)
    return {
        name: method
        for name, method in methods
        if not name.startswith("_") and "name" in inspect.signature(method).parameters
    }


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"the first argument is the operator's name, such as 'Swish', not {brief(name)}.")


def _signature(function: Function) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # a function written in C, which declares no attributes
        return inspect.signature(lambda *operands: None)


def _applier(kernel: kernels.Implementation) -> Function:
    def call(*operands: Any, name: str | None = None, **attributes: Any) -> Any:
        """Python's numbers and strings are attributes, even where they are passed by position."""
        given = list(operands)
        places = [p.name for p in kernel.signature.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        while 1 < len(given) <= len(places) and isinstance(given[-1], int | float | str | tuple):
            attributes.setdefault(places[len(given) - 1], given.pop())
        values = [None if x is None else as_value(x, "an operand") for x in given]
        node = kernel.node(values, attributes, arguments.optional_name(name), site=calling_site())
        return Tensor(node.outputs[0]) if len(node.outputs) == 1 else tuple(map(Tensor, node.outputs))

    return call


def _tensors(operands: Operands) -> list[Tensor | None]:
    return [None if value is None else Tensor(value) for value in operands]


def _shapes(
    rule: Function, function: Function, operands: Operands, attributes: Mapping[str, Any]
) -> list[Any]:
    wanted = list(_signature(rule).parameters.values())[len(operands) :]
    parameters = list(_signature(function).parameters.values())[len(operands) :]
    known = {p.name: p.default for p in parameters if p.default is not p.empty} | dict(attributes)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted):
        known = {parameter.name: known[parameter.name] for parameter in wanted if parameter.name in known}
    given = arguments.listed(rule(*_tensors(operands), **known))
    several = bool(given) and all(map(arguments.is_list, given))
    return [arguments.sizes(shape) for shape in (given if several else [given])]


def _run(function: Function, absent: Sequence[int], attributes: Mapping[str, Any], *arrays: Any) -> Any:
    operands = list(arrays)
    for place in absent:
        operands.insert(place, None)
    return function(*operands, **attributes)
