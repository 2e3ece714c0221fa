"""Running a schedule's machine code. The way in is `runtime.Runtime(executable.Executable(schedule))`.

An `Executable` holds code and weights, and serves any sizes. Its steps fall into `segments`, which end where
the data decides a size or a branch. A `LaunchPlan` is one segment at particular sizes, an `Invocation` points
it at particular arrays for the `native` driver, and a `Runner` goes from each segment to the next.
`stateful` runs a graph step after step, with its caches kept in place.
"""
