"""Reductions, and the normalizations that are built on them."""
