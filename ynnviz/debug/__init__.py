"""Looking inside a run, as data. `views/debug` draws it, and the facade's subclasses join the two.

`run` computes a graph's tensors, with NumPy or from machine code. `explain` derives one element, and follows
NaN back. `compare` finds where two sides part, and why. Each uses only those before it.
"""
