"""Small graphs that the schedule tests share."""

import numpy as np

import ynnviz as yv


def blur(height, width):
    """A 3×3 box filter as two stages, with a result of that size."""
    image = yv.input("image", (height + 2, width + 2))
    blur_x = yv.compute(
        (height + 2, width), lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) / 3, name="blur_x"
    )
    blur_y = yv.compute(
        (height, width), lambda y, x: (blur_x[y, x] + blur_x[y + 1, x] + blur_x[y + 2, x]) / 3, name="blur_y"
    )
    return yv.Graph(out=blur_y)


def box_filter(image):
    return np.lib.stride_tricks.sliding_window_view(image, (3, 3)).mean((2, 3))


def textbook_schedules(graph):
    plain = graph.schedule(preset="plain")
    return {
        "root": plain,
        "inlined": plain.inline("blur_x"),
        "tiled": plain.tile("blur_y", y=4, x=8).compute_at("blur_x", "blur_y", "x.outer"),
        "sliding": plain.compute_at("blur_x", "blur_y", "y").store_root("blur_x"),
    }


def two_convolutions(shape=(1, 12, 12, 4)):
    x = yv.input("x", shape)
    return yv.Graph(y=x.conv2d(8, 3, name="first").relu().conv2d(8, 3, name="second"))


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)
