"""Why one element has its value. `inspection.Inspection` and `explanation.Explanation` are the ways in.

`probe` evaluates an operator's definition at chosen elements. `derivation` makes steps of that, `cells` finds
what was read, and `nonfinite` follows a bad output back along those cells.
"""
