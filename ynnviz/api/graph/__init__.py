"""The `Graph` class and `load`, which are in `graph`.

`Graph` is made of one mixin per topic, such as `compiling`. `comparing` and `registry` take whole graphs.
"""
