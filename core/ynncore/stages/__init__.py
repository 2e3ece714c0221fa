"""A graph as stages, and the plan that says how each stored one is computed."""
