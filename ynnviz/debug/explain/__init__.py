"""Why one element has its value."""
