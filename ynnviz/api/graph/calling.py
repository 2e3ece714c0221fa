"""The part of `Graph` that calls it from another graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import count
from reprlib import repr as brief
from typing import Any, Self

from ynncore.errors import ArgumentError, DTypeError, Error, ShapeError
from ynncore.graph import graph as engine
from ynncore.graph.feeds import check_input_names
from ynncore.graph.node import Node, Value
from ynncore.hints import names_like
from ynncore.ir import build
from ynncore.ir.expr import Expr, Symbol
from ynncore.ops.user.calls import FunctionCall, with_sizes
from ynnviz.api.common import arguments
from ynnviz.api.common.base import GraphBase, ends_of
from ynnviz.api.common.calling_line import calling_site
from ynnviz.api.common.feeding import feeds_and_option, merged_feeds
from ynnviz.api.tensor.operands import as_value
from ynnviz.api.tensor.tensor import Tensor

_calls = count(1)


class Function:
    """A graph to call from others. Each call is one box, and all calls share the graph's constants."""

    def __init__(self, name: str, graph: engine.Graph) -> None:
        graph.require_known_operators()
        self.name, self._graph = name, graph
        self._call, self._sources = FunctionCall.between(
            name, list(graph.inputs.values()), list(graph.outputs.values()), graph
        )

    def __call__(self, /, *given: Any, name: str | None = None, **named: Any) -> Any:
        """The result, or a dict of several. Arguments go by name, or a lone one by position."""
        if not given and not isinstance(name, str):
            fed, name = feeds_and_option(self._graph.inputs, None, named, "name", name)
            named = dict(fed)
        try:
            values = self._arguments(given, named)
            sizes = self._sizes(values) | self._own_data_sizes()
            call = with_sizes(self._call, sizes) if sizes else self._call
        except Error as error:
            title = f"{self.name} '{name}'" if name else self.name
            raise type(error)(f"{title}: {getattr(error, 'cause', error)}") from None
        inputs = (*values, *self._sources[len(values) :])
        node = Node(call, inputs, arguments.optional_name(name), site=calling_site())
        results = dict(zip(self._graph.outputs, map(Tensor, node.outputs), strict=True))
        return results if len(results) > 1 else Tensor(node.outputs[0])

    def _arguments(self, given: tuple[Any, ...], named: dict[str, Any]) -> list[Value]:
        inputs = self._graph.inputs
        if len(given) == 1 and isinstance(given[0], Mapping):
            named = dict(merged_feeds(given[0], named))
        elif len(given) == len(inputs) == 1:
            named = dict(merged_feeds(dict.fromkeys(inputs, given[0]), named))
        elif given:
            raise ArgumentError(f"give the arguments by name: {', '.join(inputs) or 'there are none'}.")
        check_input_names(self._graph, named)
        return [as_value(named[key], f"argument '{key}'", value.dtype) for key, value in inputs.items()]

    def _sizes(self, values: list[Value]) -> dict[Symbol, Expr]:
        """What the function's symbols stand for in this call, where that is not themselves."""
        sizes: dict[Symbol, Any] = {}
        for (key, parameter), value in zip(self._graph.inputs.items(), values, strict=True):
            if (value.dtype, value.type.quantization) != (parameter.dtype, parameter.type.quantization):
                scales = " with other scales" * (value.dtype is parameter.dtype)
                raise DTypeError(f"argument '{key}' must be {parameter}, not {value}{scales}. Convert it.")
            for wanted, size in zip(parameter.shape, value.shape, strict=False):
                if isinstance(wanted, Symbol):
                    sizes.setdefault(wanted, size)
            if tuple(sizes.get(s, s) if isinstance(s, Symbol) else s for s in parameter.shape) != value.shape:
                known = ", ".join(f"{s} = {sizes[s]}" for s in dict.fromkeys(parameter.shape) if s in sizes)
                raise ShapeError(
                    f"argument '{key}' must be {parameter}{known and f' with {known}'}, not {value}."
                )
        return {symbol: build.const(size) for symbol, size in sizes.items() if size is not symbol}

    def _own_data_sizes(self) -> dict[Symbol, Expr]:
        """Each call binds sizes of its own."""
        return {Symbol(name): Symbol(f"{name}_call{next(_calls)}") for name in sorted(self._graph.data_sizes)}

    def __repr__(self) -> str:
        inputs, outputs = ends_of(self._graph)
        return f"<Function {self.name}({inputs}) -> {outputs}>"


class Calling(GraphBase):
    def function(self, name: str = "function", results: str | Iterable[str] | None = None) -> Function:
        """This graph as a function for others to call. Its symbolic sizes take each call's own.

        `results` names tensors to give in place of its outputs.

        >>> x = yv.input("x", ("N", 4))
        >>> block = yv.Graph(y=x.dense(4).relu() + x).function("block")
        >>> yv.Graph(z=block(block(yv.input("a", (8, 4)))))
        <Graph: 2 operators, a f32[8,4] -> z f32[8,4]>
        """
        if not isinstance(name, str) or not name:
            raise ArgumentError(f"a function's name must be a string, not {brief(name)}.")
        if results is None:
            return Function(name, self.engine)
        is_several = isinstance(results, Iterable) and not isinstance(results, str)
        return Function(name, self.fetch(*(results if is_several else [results])).engine)

    def inlined(self) -> Self:
        """The graph with each call replaced by its function's operators, which are named "call/operator"."""
        from ynncore.passes.functions import inline_calls

        return self.of(inline_calls(self.engine)[0])

    def fetch(self, *names: str) -> Self:
        """The graph whose outputs are the tensors of these names. One inside a call is "call/tensor".

        >>> x = yv.input("x", 2)
        >>> step = yv.Graph(y=x.exp(name="grown") - 1).function("step")
        >>> yv.Graph(z=step(x, name="first")).fetch("first/grown", "z").evaluate(x=[0, 0])
        {'first/grown': array([1., 1.], dtype=float32), 'z': array([0., 0.], dtype=float32)}
        """
        from ynncore.passes.functions import inline_calls

        graph = self.engine
        if not names or not all(isinstance(name, str) for name in names):
            raise ArgumentError(f"fetch takes the names of one or more tensors, not {brief(names)}.")
        tensors = graph.lookup.tensors
        if not tensors.keys() >= set(names):
            inlined, paths = inline_calls(graph)
            calls = {
                name: paths[graph.value_names[node.outputs[0]]] for node, name in graph.node_names.items()
            }
            tensors = inlined.lookup.tensors | calls | paths
        for name in names:
            if name not in tensors:
                raise ArgumentError(f"no tensor is named {name!r}.{names_like(name, tensors)}")
        return self.of(engine.Graph({name: tensors[name] for name in names}, tuple(graph.inputs.values())))
