"""Evaluation with NumPy, without compiling."""
