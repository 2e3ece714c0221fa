"""The operators, each defined once: by index expressions, or by other operators.

The folders are families. `movement`, `pointwise` and `products` hold the primitives that most composites
are made of, and `common` and `composing` what the families share. Start with `pointwise/elementwise.py` for
a primitive and `products/linear.py` for a composite. `graph/operator.py` has the protocol that both follow.
"""
