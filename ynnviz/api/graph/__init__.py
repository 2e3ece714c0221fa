"""The `Graph` class, made of one mixin per topic."""
