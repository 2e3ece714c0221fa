"""Choosing how a graph's stages become loops.

Start at `schedule.make_schedule`. A `Pipeline` settles which stages are stored and which fast `algorithms`
they use, and `automatic` gives each a `Plan`. `directives` derive one schedule from another, within what
`legality` allows, and `script` prints a schedule as the directives that rebuild it.
"""
