"""A 3×3 blur as two stages, under the four textbook schedules."""

from dataclasses import replace

import numpy as np

import ynnviz as yv
from ynncore.schedule.plan import Level, Loop, Plan
from ynncore.schedule.schedule import make_schedule


def blur(height, width):
    image = yv.input("image", (height + 2, width + 2))
    across = yv.compute(
        (height + 2, width), lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) / 3, name="across"
    )
    down = yv.compute(
        (height, width), lambda y, x: (across[y, x] + across[y + 1, x] + across[y + 2, x]) / 3, name="down"
    )
    return yv.Graph(down=down)


def blurred(image):
    return np.lib.stride_tricks.sliding_window_view(image, (3, 3)).mean((2, 3))


def scheduled(kind, height=8, width=12, tile=4):
    """An engine schedule whose plans are written out, so that the scheduler's choices do not matter."""
    schedule = make_schedule(blur(height, width).engine, fuse=False)
    plain = Plan((Loop("y", "y"), Loop("x", "x")), ("y", "x"))
    strips = Loop("yo", "y", tile, "parallel")
    plans = {
        "root": {"across": plain, "down": plain},
        "tiled": {
            "across": replace(plain, compute_at=Level("down", "xo")),
            "down": replace(plain, loops=(strips, Loop("xo", "x", tile), *plain.loops)),
        },
        "sliding": {
            "across": replace(plain, compute_at=Level("down", "y"), store_at=Level("down", "yo")),
            "down": replace(plain, loops=(replace(strips, step=-(-height // 2)), *plain.loops)),
        },
    }
    return replace(schedule, plans=plans[kind])
