"""The fluent classes that users hold. `ynnviz/__init__.py` exports them.

Each wraps an engine object, checks arguments and adds pictures. `tensor` and `expr` build a graph, `graph`
transforms and compiles it, and `results` has what comes back. Passes, the compiler and views are imported
inside methods, so that `import ynnviz` stays quick.
"""
