"""A schedule in motion."""
