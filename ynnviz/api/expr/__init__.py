"""Users' own operators, written element by element.

The ways in are `computing.compute` and `scanning`. Both call a user's function on elements, which are
`tensor.scalar.Scalar`, and `definitions` turns the result into an operator. `expr` is `yv.expr`.
"""
