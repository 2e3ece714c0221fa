"""Textbook device kernels."""

import ynnviz as yv


def tiled_matmul(size=32, tile=16, barriers=("loaded", "used")):
    @yv.device.program
    def matmul(k):
        a, b, c = k.input("a", (size, size)), k.input("b", (size, size)), k.output("c", (size, size))
        with k.blocks(by=size // tile, bx=size // tile) as (by, bx), k.threads(ty=tile, tx=tile) as (ty, tx):
            left, right, total = (
                k.shared("left", (tile, tile)),
                k.shared("right", (tile, tile)),
                k.local("total"),
            )
            row, column = by * tile + ty, bx * tile + tx
            total[()] = 0
            with k.loop(step=(0, size, tile)) as start:
                left[ty, tx] = a[row, start + tx]
                right[ty, tx] = b[start + ty, column]
                if "loaded" in barriers:
                    k.barrier()
                with k.loop(i=tile) as i:
                    total[()] += left[ty, i] * right[i, tx]
                if "used" in barriers:
                    k.barrier()
            c[row, column] = total[()]

    return matmul


def shuffle_sum(rows=3):
    @yv.device.program
    def row_sums(k):
        x, y = k.input("x", (rows, 32)), k.output("y", rows)
        with k.threads(row=rows, t=32) as (row, t):
            total = k.let(own=x[row, t])
            for distance in (16, 8, 4, 2, 1):
                total = k.let(total=total + k.warp_shuffle(total, t + distance))
            with k.when(t == 0):
                y[row] = total

    return row_sums


def moving_sum(capacity, window=3, size=10):
    @yv.device.program
    def pipeline(k):
        x, y = k.input("x", size), k.output("y", size - window + 1)
        samples, sums = k.channel("samples", capacity), k.channel("sums", 1)
        with k.queue("load"), k.loop(i=size) as i:
            samples.send(x[i])
        with k.queue("add"), k.loop(j=size - window + 1):
            sums.send(k.let(total=sum(samples.receive(window, advance=1))))
        with k.queue("store"), k.loop(n=size - window + 1) as n:
            y[n] = sums.receive()

    return pipeline


def transpose(align_rows=(1, 0)):
    @yv.device.program
    def transposed(k):
        x, y = k.input("x", (32, 32)), k.output("y", (32, 32))
        with k.threads(t=32) as t:
            tile = k.shared("tile", (32, 32), align_rows=align_rows)
            with k.loop(i=32) as i:
                tile[i, t] = x[i, t]
            k.barrier()
            with k.loop(j=32) as j:
                y[j, t] = tile[t, j]

    return transposed


@yv.device.program
def divergent(k):
    y = k.output("y", 8)
    with k.threads(t=8) as t:
        y[t] = t
        with k.when(t < 5):
            k.barrier()
