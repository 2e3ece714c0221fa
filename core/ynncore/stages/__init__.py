"""A graph as stages: arrays that are each defined by one index expression.

`program.flatten` turns nodes into stages and folds the constant ones. `inlining` substitutes most of them
into their readers, which leaves the `Stored` ones. A `Plan` holds a schedule's choices for one of those.
"""
