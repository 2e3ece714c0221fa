"""The `Tensor` class, made of one mixin per topic."""
