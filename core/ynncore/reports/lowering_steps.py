"""One kernel's way from definitions to loop IR. Each step lowers it with one more part of its plans."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ynncore.ir.expr import Expr, Var
from ynncore.ir.loop_printer import show_block
from ynncore.ir.loops import expressions_of, statements_in
from ynncore.ir.printer import show
from ynncore.lower.group import groups_of, lower_group
from ynncore.lower.kernel import Kernel
from ynncore.reports.outline import abridged
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import Plan, plain_plan
from ynncore.stages.stored import Stored

_MOST_TERMS = 600


@dataclass(frozen=True, repr=False)
class LoweringStep:
    """`text` is the kernel once the step is done."""

    name: str
    purpose: str
    text: str

    def __repr__(self) -> str:
        return f"# {self.name}: {self.purpose}\n{self.text}"


def _formulas(stages: Iterable[tuple[str, tuple[Var, ...], Expr]]) -> str:
    return "\n".join(
        f"{name}[{', '.join(axis.name for axis in axes)}] = {show(body, abridged([body], _MOST_TERMS))}"
        for name, axes, body in stages
    )


def _loops(kernels: Iterable[Kernel]) -> str:
    texts = []
    for kernel in kernels:
        roots = [expr for statement in statements_in(kernel.body) for expr in expressions_of(statement)]
        texts.append(
            show_block(kernel.body, [stage.name for stage in kernel.stages], abridged(roots, _MOST_TERMS))
        )
    return "\n".join(texts)


def _with_loops(partial: Plan, plan: Plan) -> Plan:
    return replace(partial, loops=tuple(replace(x, kind="serial") for x in plan.loops), fusions=plan.fusions)


_PARTS: tuple[tuple[str, str, Callable[[Plan, Plan], Plan]], ...] = (
    ("make loops", "each stage gets a loop per axis, and a whole buffer", lambda partial, _: partial),
    ("split and reorder", "loops become tiles, whose tails are cropped", _with_loops),
    (
        "infer bounds",
        "producers move into their readers' loops, and compute the regions that those need",
        lambda partial, plan: replace(partial, compute_at=plan.compute_at),
    ),
    (
        "slide and fold",
        "buffers that outlive an iteration keep its overlap with the next, in rings",
        lambda partial, plan: replace(partial, store_at=plan.store_at, double_buffer=plan.double_buffer),
    ),
    (
        "lay out storage",
        "axes take their order in memory, and rows their alignment",
        lambda partial, plan: replace(partial, order=plan.order, alignment=plan.alignment),
    ),
)


def lowering_steps(schedule: Schedule, members: list[Stored]) -> Iterator[LoweringStep]:
    """`members` is one of the schedule's groups."""
    inlined = schedule.pipeline.inlined
    hosts = [inlined.stages[member.name] for member in members if member.name in inlined.stages]
    names = {name for host in hosts for name in (*host.inlined, host.name)}
    defined = ((s.name, s.axes, s.body) for s in schedule.program.stages if s.name in names)
    yield LoweringStep("define", "each operator is one or more formulas for an element", _formulas(defined))
    merged = _formulas((host.name, host.axes, host.body) for host in hosts)
    yield LoweringStep("inline", "stages that are not stored are substituted into their readers", merged)
    rewritten = _formulas((member.name, member.axes, member.body) for member in members)
    yield LoweringStep("apply algorithms", "fast algorithms rewrite a stage into several", rewritten)
    own = {member.name: member for member in members}
    plans = {name: plain_plan(stage) for name, stage in schedule.stages.items()}
    for name, purpose, add in _PARTS:
        plans = {each: add(plan, schedule.plans[each]) for each, plan in plans.items()}
        kernels = (lower_group(group, schedule.stages, plans) for group in groups_of(own, plans))
        yield LoweringStep(name, purpose, _loops(kernels))
    purpose = "loops become parallel, unrolled or vectors, tails are peeled and weights are packed"
    yield LoweringStep("map to the CPU", purpose, _loops([schedule.kernel_of(members)]))
