"""A model's nodes as one flat list: local functions inlined, and producers before consumers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto

from ynncore.errors import FormatError
from ynncore.graph.limits import MAX_NESTING
from ynncore.ordering import topological

MAX_STEPS = 200_000
SIZE_GUARD = "assumed_sizes"
"""In a file that ynnviz saved, a tensor that no output needs, but that fails unless the sizes are right."""


@dataclass(frozen=True, eq=False)
class FlatNode:
    """One node, with tensors under their model-wide names. An empty name is an omitted tensor.

    `captured` are the tensors that its subgraphs read from around it.
    """

    kind: str
    domain: str
    opset: int
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, AttributeProto]
    captured: tuple[str, ...] = ()
    scope: _Scope | None = None
    """What gives the tensors in its subgraphs their model-wide names."""

    def __str__(self) -> str:
        return f"{self.kind} '{self.name or next(iter(self.outputs), '')}'"

    @property
    def has_subgraphs(self) -> bool:
        return any(attribute.type == AttributeProto.GRAPH for attribute in self.attributes.values())

    def as_proto(self) -> NodeProto:
        node = NodeProto(op_type=self.kind, domain=self.domain, input=self.inputs, output=self.outputs)
        for name, attribute in self.attributes.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        return node


@dataclass(frozen=True)
class _Scope:
    """The main graph, or one call of a function."""

    opsets: Mapping[str, int]
    prefix: str = ""
    arguments: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    callers: tuple[tuple[str, str, str], ...] = ()

    def tensors(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.arguments.get(name, name and self.prefix + name) for name in names)

    def step(self, node: NodeProto) -> FlatNode:
        require_text((node.op_type, node.domain, node.name, *node.input, *node.output))
        require_text(attribute.name for attribute in node.attribute)
        domain = _domain(node.domain)
        given = (
            (a.name, self.attributes.get(a.ref_attr_name) if a.ref_attr_name else a) for a in node.attribute
        )
        return FlatNode(
            node.op_type,
            domain,
            self.opsets.get(domain, 0),
            node.name and self.prefix + node.name,
            self.tensors(node.input),
            self.tensors(node.output),
            {name: attribute for name, attribute in given if attribute is not None},
            self.tensors(_captured(node)),
            self,
        )


def require_text(names: Iterable[str | bytes]) -> None:
    """Protobuf hands over as bytes a name that is not valid UTF-8."""
    for name in names:
        if isinstance(name, bytes):
            raise FormatError(f"the model is corrupt: the name {name!r} is not text.")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _captured(node: NodeProto, depth: int = 0) -> Iterator[str]:
    for graph in (attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH):
        if depth >= MAX_NESTING:
            raise FormatError(f"its subgraphs are nested more than {MAX_NESTING} deep, which is the limit.")
        own = {name for inner in graph.node for name in inner.output}
        own |= {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        read = [name for inner in graph.node for name in (*inner.input, *_captured(inner, depth + 1))]
        yield from (name for name in (*read, *(v.name for v in graph.output)) if name and name not in own)


def function_steps(function: FunctionProto, call: FlatNode) -> list[FlatNode]:
    """The function's nodes under its own names, without the operands that `call` omits."""
    given = {own for own, name in zip(function.input, call.inputs, strict=False) if name}
    omitted = dict.fromkeys(set(function.input) - given, "")
    scope = _Scope({call.domain: call.opset, **_opsets(function.opset_import)}, arguments=omitted)
    return [scope.step(node) for node in function.node]


def inline_functions(model: ModelProto) -> list[FlatNode]:
    """Every node. Those of a function take the call's name as a prefix."""
    return _flattened(model, model.graph, _Scope(_opsets(model.opset_import) or {"": 1}))


def subgraph_steps(model: ModelProto, owner: FlatNode, graph: GraphProto) -> list[FlatNode]:
    """As `inline_functions`, for a subgraph of `owner`."""
    assert owner.scope is not None
    return _flattened(model, graph, owner.scope)


def subgraph_names(owner: FlatNode, names: Iterable[str]) -> tuple[str, ...]:
    """The model-wide names of tensors in a subgraph of `owner`."""
    assert owner.scope is not None
    return owner.scope.tensors(names)


def _flattened(model: ModelProto, graph: GraphProto, outermost: _Scope) -> list[FlatNode]:
    functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
    pending = [(iter(graph.node), outermost)]
    steps: list[FlatNode] = []
    prefixes: set[str] = set()
    while pending:
        nodes, scope = pending[-1]
        if (node := next(nodes, None)) is None:
            pending.pop()
            continue
        if len(steps) + len(prefixes) >= MAX_STEPS:
            raise FormatError(f"the graph has more than {MAX_STEPS} nodes, which is the limit.")
        step = scope.step(node)
        key = (step.domain, step.kind, node.overload)
        if key not in functions:
            steps.append(step)
        elif key in scope.callers:
            raise FormatError(f"the graph is cyclic: function '{step.kind}' calls itself.")
        elif len(scope.callers) >= MAX_NESTING:
            raise FormatError(
                f"function '{step.kind}' is nested more than {MAX_NESTING} deep, which is the limit."
            )
        else:
            name = step.name or scope.prefix + step.kind
            prefix = f"{name}_{len(prefixes)}/" if f"{name}/" in prefixes else f"{name}/"
            prefixes.add(prefix)
            inner = _enter(functions[key], step, prefix, scope)
            pending.append((iter(functions[key].node), inner))
            # A function may return an argument, or one tensor twice.
            for source, result in zip(inner.tensors(functions[key].output), step.outputs, strict=False):
                if result and source != result:
                    steps.append(FlatNode("Identity", "", 1, "", (source,), (result,), {}))
    return steps


def _enter(function: FunctionProto, call: FlatNode, prefix: str, outer: _Scope) -> _Scope:
    arguments = {inner: name for inner, name in zip(function.output, call.outputs, strict=False) if name}
    arguments |= dict.fromkeys(function.input, "") | dict(zip(function.input, call.inputs, strict=False))
    return _Scope(
        {**outer.opsets, **_opsets(function.opset_import)},
        prefix,
        arguments,
        {**{default.name: default for default in function.attribute_proto}, **call.attributes},
        (*outer.callers, (call.domain, call.kind, function.overload)),
    )


def needed_steps(
    steps: Sequence[FlatNode], sources: Collection[str], outputs: Sequence[str]
) -> list[FlatNode]:
    """The steps that lead from the tensors `sources` to `outputs`, producers first."""
    producers: dict[str, FlatNode] = {}
    for step in steps:
        for name in filter(None, step.outputs):
            if name in sources or name in producers:
                raise FormatError(f"tensor '{name}' is defined twice, the second time by {step}.")
            producers[name] = step

    def producers_of(names: Iterable[str], reader: object) -> Iterator[FlatNode]:
        for name in names:
            if name in producers:
                yield producers[name]
            elif name not in sources:
                raise FormatError(f"{reader} needs tensor '{name}', which nothing in the graph defines.")

    def needs(step: FlatNode) -> Iterator[FlatNode]:
        return producers_of(filter(None, step.inputs + step.captured), step)

    order = topological(producers_of(outputs, "the model's output"), needs)
    done: set[FlatNode] = set()
    for step in order:
        if not done.issuperset(needs(step)):
            raise FormatError(f"the graph is cyclic: {step} depends on its own output.")
        done.add(step)
    return order
