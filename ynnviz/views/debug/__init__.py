"""A module for each of the debugger's results. `story` and `layer` are parts of `comparison`."""
