"""Whatever times real runs to inform a schedule.

`search` tries the `moves` around a schedule, `comparison` measures several side by side, and `machine`
measures this CPU's peak and bandwidth.
"""
