"""Types, index expressions, stages and loop statements."""

# The node classes come first: the modules that they call are built on them.
from ynncore.ir import expr as expr
