"""The `Tensor` class, which is in `tensor`, and its elements, which are in `scalar`.

`Tensor` is made of one mixin per topic. Each method checks its arguments and makes a node through `operands`.
"""
