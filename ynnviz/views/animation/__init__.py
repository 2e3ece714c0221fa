"""A schedule in motion. `player.animate` is the way in.

`panels` places the arrays, `marks` says what each frame draws over them, and `gif` paints the frames.
"""
