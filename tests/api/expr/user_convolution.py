"""A padded convolution written with `yv.compute`, with the padding as its own tensor or inside the sum."""

import ynnviz as yv


def convolve(x, w, inline_padding):
    batch, height, width, depth = x.shape
    outputs, size = w.shape[:2]
    margin = size // 2

    def padding(n, y, z, c):
        inside = (y >= margin) & (y < height + margin) & (z >= margin) & (z < width + margin)
        return yv.expr.select(inside, x[n, y - margin, z - margin, c], 0)

    padded = yv.compute((batch, height + 2 * margin, width + 2 * margin, depth), padding)
    read = padding if inline_padding else lambda *at: padded[at]
    ky, kz, ci = (yv.reduce_axis(n, name=name) for name, n in (("ky", size), ("kz", size), ("ci", depth)))

    def convolution(n, y, z, c):
        return yv.expr.sum(read(n, y + ky, z + kz, ci) * w[c, ky, kz, ci], (ky, kz, ci))

    return yv.compute((batch, height, width, outputs), convolution)
