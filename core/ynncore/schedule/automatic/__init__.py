"""The automatic scheduler. Its choices follow from the stages, the planned sizes and the `Target` alone.

`choices` picks fast algorithms, and then `planning.plan_stages` gives every stage its plan. On the way, a
stage is put in numbers (`workload`), and gets a vector axis and a storage order (`layouts`), a register tile
(`tiling`, `register_tile`), perhaps a place in another stage's bands (`bands`, `group_costs`, `grouping`),
and its outer loops (`nesting`). `ynnpack` is another system's rule, for comparison.
"""
