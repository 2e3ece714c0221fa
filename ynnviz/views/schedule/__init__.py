"""Pictures of schedules, their lowering, their memory and their measurements.

Start at `picture.draw_schedule`. It puts the `overview` of all kernels above one that is `opened`. Both
are laid out from `pieces`, and read everything that they say from a `shown.ShownSchedule`.
"""
