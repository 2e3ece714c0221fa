"""The optimizer's rewrites, by family. `arithmetic` has the simplest.

A rule is a function from the last node of a pattern to what replaces it. It runs once `catalogue` lists it.
"""
