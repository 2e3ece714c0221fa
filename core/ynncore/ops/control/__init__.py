"""Branches and loops. `operators` has what they mean, and `building` makes their nodes from values."""
