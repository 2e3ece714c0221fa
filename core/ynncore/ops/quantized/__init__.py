"""Operators on integers that stand for real numbers.

Start at `wrapper.Quantized`, which runs any float operator on them. It builds on `convert` and `dynamic` for
the conversions, and on `products` and `blocks` for sums in int32.
"""
