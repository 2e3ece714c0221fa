"""How many of Winograd's tiles are computed again directly, found by evaluating each kernel's own test."""

from ynncore.evaluate.arrays import evaluate_arrays, evaluate_stage
from ynncore.ir.stage import Constant, Stage
from ynncore.stages.weights import Derived


def redone_tiles(graph, feeds):
    """(redone, all) for each stage that has a fallback."""
    schedule = graph.schedule().engine
    program = schedule.program
    inputs = {program.inputs[name]: data for name, data in feeds.items()}
    known = dict(zip(program.stages, evaluate_arrays(program.stages, inputs, {}), strict=True)) | inputs

    def value(axes, body):
        stage = Stage("value", body.dtype, tuple(axis.size for axis in axes), axes, body)
        for source in stage.sources:
            if isinstance(source, Derived):
                known[source] = source.make()
            elif source not in known and not isinstance(source, Constant):
                known[source] = value(schedule.stages[source.name].axes, schedule.stages[source.name].body)
        return evaluate_stage(stage, known, {})

    counts = {}
    for name, stage in schedule.stages.items():
        if stage.fallback is not None:
            condition = stage.fallback.condition
            redone = value(tuple(axis for axis in stage.axes if axis in condition.free), condition)
            counts[name] = int(redone.sum()), redone.size
    return counts
