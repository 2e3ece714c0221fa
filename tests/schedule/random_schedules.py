"""Seeded random pipelines, and random directives for any schedule."""

import numpy as np

import ynnviz as yv
from ynncore.ir.loop_printer import show_block


def loop_ir(schedule):
    return [
        show_block(kernel.body, [stage.name for stage in kernel.stages]) for kernel in schedule.engine.kernels
    ]


def replayed(graph, schedule):
    scope = {"g": graph}
    exec(str(schedule), scope)
    return scope["s"]


class Dice:
    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def pick(self, options):
        options = list(options)
        return options[self.generator.integers(len(options))]

    def some(self, options, count):
        return [options[i] for i in self.generator.permutation(len(options))[:count]]


def random_pipeline(seed, symbolic):
    """Windows with strides, dilation and padding, with branches that join again, and feeds for two sizes."""
    dice = Dice(seed)
    height, width, channels = dice.pick((7, 10, 13)), dice.pick((6, 9)), dice.pick((1, 3, 5))
    x = yv.input("x", ("N", "H", "W", channels) if symbolic else (dice.pick((1, 2)), height, width, channels))
    y, shrinks = x, 1
    for _ in range(dice.pick((2, 3, 4))):
        kind, options = (
            dice.pick(range(11)),
            {"padding": "same", **dice.pick([{}, {"stride": 2}, {"dilation": 2}])},
        )
        if shrinks and y is x and dice.pick((0, 1)):
            options["padding"], shrinks = "valid", 0
        match kind:
            case 0 | 1:
                y = y.conv2d(dice.pick((2, 5)), dice.pick((1, 2, 3, 3)), **options).relu()
            case 2 | 3:
                y = y.depthwise_conv2d(3, **options)
            case 4:
                y = y.max_pool(2, padding="same", stride=dice.pick((1, 2)))
            case 5:
                y = y.depthwise_conv2d(3, padding="same").tanh() + y
            case 6:
                y = y.softmax(dice.pick((1, 2, 3)))
            case 7:
                y = y.transpose(0, 2, 1, 3).sigmoid()
            case 8:
                y = yv.concatenate([y[:, ::-1], y.abs()], dice.pick((1, 2, 3)))
            case 9:
                y = y.cumsum(dice.pick((1, 2))) * 0.25
            case 10:
                y = y - y.mean(dice.pick((1, 3)), keepdims=True)
    shapes = [(2, height, width, channels), (1, height + 3, width + 1, channels)] if symbolic else [x.shape]
    feeds = [{"x": dice.generator.standard_normal(shape).astype(np.float32)} for shape in shapes]
    return yv.Graph(y=y), feeds


def random_directive(dice, schedule):
    """A method's name and arguments. Most name things that exist, whether or not they are legal."""
    engine = schedule.engine
    stage, anything = dice.pick(schedule.stages), dice.pick(engine.program.stages).name
    if not engine.plans[stage].loops or engine.stages[stage].operands:
        return "compute_root", (anything,)
    chosen = "loops" in engine.chosen.get(stage, ())
    loops = schedule.loops(stage) if chosen or dice.pick((0, 1)) else schedule.axes(stage)
    loop, axes = dice.pick(loops), engine.plans[stage].order
    symbols = [f"ceil_div({name}, 3)" for name in engine.program.sizes]
    size = dice.pick((1, 2, 2, 3, 3, 4, 5, 8, 16, "threads()", *symbols[:2]))
    reader = stage
    for _ in range(dice.pick((1, 1, 2, 3))):
        reader = dice.pick(engine.pipeline.readers[reader] or [reader])
    level = engine.plans[stage].compute_at
    places = schedule.loops(reader)[:4] + list(engine.plans[reader].order[:3]) or [loop]
    options = [
        *[("split", (stage, loop, size))] * 3,
        ("tile", (stage, dict(zip(dice.some(loops, 2), (size, dice.pick((2, 3, 4))), strict=False)))),
        ("resize", (stage, loop, size)),
        *[("reorder", (stage, *dice.some(loops, dice.pick((2, 2, 3)))))] * 2,
        ("fuse", (stage, loop, dice.pick(loops))),
        ("parallel", (stage, *loops[: dice.pick((1, 2, 3))])),
        ("parallel", (stage, loop)),
        ("serial", (stage, loop)),
        *[("vectorize", (stage, loop, dice.pick((None, 2, 3, 4, 8))))] * 2,
        *[("unroll", (stage, loop, dice.pick((None, 2, 3))))] * 2,
        ("automate", (stage, dice.pick((None, loop)))),
        ("inline", (stage,)),
        ("compute_root", (anything,)),
        *[("compute_at", (stage, reader, dice.pick(places)))] * 7,
        ("compute_at", (anything, reader, dice.pick(places))),
        ("storage_order", (stage, *dice.some(axes, 3))),
        ("align", (stage, dice.pick((2, 4, 16)))),
        ("prefetch", (stage, loop, 2)),
        ("stream", (stage,)),
        ("pack_weights", (stage, dice.pick((True, False)))),
        dice.pick(
            [("winograd", (stage, dice.pick((2, 4)))), ("direct", (stage,)), ("dot4", (stage, loops[-1]))]
        ),
        ("partial_reduce", (stage, schedule.axes(stage)[-1], dice.pick((2, 3)))),
    ]
    if level is not None:
        options += [
            ("store_at", (stage, level.stage, dice.pick((None, *schedule.loops(level.stage)[:3]))))
        ] * 7
        options += [("store_root", (stage,)), ("double_buffer", (stage,))] * 2
    return dice.pick(options)


def random_schedule(graph, seed, tries=30):
    """The schedule that is left after some directives, each accepted or refused."""
    dice = Dice(seed)
    schedule = graph.schedule(preset=dice.pick(("automatic", "automatic", "plain", "root", "ynnpack")))
    for _ in range(tries):
        name, arguments = random_directive(dice, schedule)
        try:
            schedule = getattr(schedule, name)(*arguments)
        except yv.ScheduleError:
            continue
    return schedule
