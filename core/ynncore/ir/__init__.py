"""Types, index expressions, stages and loop statements: the language that every other package speaks.

Start with `expr`, the nodes, and `build`, whose constructors simplify them by the rules in `algebra`. A
`stage` is an array defined by an expression, and `loops` are what stages are lowered to. `traverse` walks and
rewrites expressions. A size is an expression over symbols: `named_sizes` keeps it short, and `formulas`
evaluates many at once.
"""

# The node classes come first: the modules that they call are built on them.
from ynncore.ir import expr as expr
