"""A 3×3 blur as two stages, under the four textbook schedules."""

import numpy as np

import ynnviz as yv

KINDS = ("root", "inlined", "tiled", "sliding")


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


def picture(height=8, width=12):
    return np.random.default_rng(0).random((height + 2, width + 2), np.float32)


def scheduled(kind, height=8, width=12, tile=4):
    """Tiled and sliding schedules run in parallel strips: of `tile` rows, and of half the rows."""
    plain = blur(height, width).schedule(preset="plain").compute_root("across")
    if kind == "tiled":
        tiled = plain.tile("down", y=tile, x=tile).parallel("down", "y.outer")
        return tiled.compute_at("across", "down", "x.outer")
    if kind == "sliding":
        strips = plain.split("down", "y", -(-height // 2)).parallel("down", "y.outer")
        return strips.compute_at("across", "down", "y.inner").store_at("across", "down", "y.outer")
    return plain.inline("across") if kind == "inlined" else plain
