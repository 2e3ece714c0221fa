"""The machine that code is scheduled and compiled for.

Start at `cpu.host()`, which gives this machine's `Target`: its instructions, caches and cores, and the
`CostModel` of `costs`. `disk_cache` keeps what was compiled for a target between processes.
"""
