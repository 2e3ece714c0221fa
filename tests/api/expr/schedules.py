"""Ways to schedule a graph's reductions over an axis named "k"."""


def _reducing(schedule):
    return [stage for stage in schedule.stages if "k" in schedule.axes(stage)]


def serial(graph):
    return graph.schedule(preset="plain")


def in_lanes(schedule):
    for stage in _reducing(schedule):
        schedule = schedule.vectorize(stage, "k", 8)
    return schedule


def in_parts(schedule):
    for stage in _reducing(schedule):
        schedule = schedule.partial_reduce(stage, "k", 4)
    for stage in _reducing(schedule):
        schedule = schedule.parallel(stage, "part")
    return schedule


SCHEDULES = {
    "automatic": lambda graph: graph.schedule(),
    "serial": serial,
    "vector": lambda graph: in_lanes(serial(graph)),
    "parallel": lambda graph: in_parts(serial(graph)),
    "parallel vector": lambda graph: in_lanes(in_parts(serial(graph))),
}
