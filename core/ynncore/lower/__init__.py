"""From stages and their plans to loop IR.

The way in is `group.lower_group`, which gives a `Kernel`. It places each stage's storage and finds its
region with `bounds`. `nest` then makes one stage's loops, and hands reductions to `accumulators`.
`keys` tells which groups would lower alike, so that only one of them has to.
"""
