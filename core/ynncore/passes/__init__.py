"""From a graph to another that computes the same, or nearly the same in narrower types.

Start at `driver.optimize`, which applies the `catalogue` of `rules` and records a `history`. The passes that
users ask for are `half` (fp16), `quantize` and `sparse`. Each builds its result with `rebuild.Rebuilder`.
"""
