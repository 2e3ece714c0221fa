"""Evaluation with NumPy, without compiling. It is the reference for the machine code, and folds constants.

The way in is `graphs.evaluate`, which goes node by node. `arrays` computes a node's stages, and `grid` the
expression of one stage.
"""
