"""Small networks with one slow layer, each slow in another way: (what to compile, inputs, the cause)."""

import numpy as np

import ynnviz as yv


def ones(*shape):
    return {"x": np.ones(shape, np.float32)}


def after_a_healthy_layer(rows=256, width=128):
    return yv.input("x", (rows, width)).dense(128, name="fine").relu()


def no_vectors():
    graph = yv.Graph(y=after_a_healthy_layer().dense(256, name="slow"))
    return graph.compile(threads=1, schedule=graph.schedule().reset("slow")), ones(256, 128), "slow schedule"


def recomputed():
    wide = yv.input("x", (256, 256)).sin(name="waves").exp(name="slow")
    graph = yv.Graph(y=wide.dense(256, name="reader"))
    return graph.compile(threads=1, schedule=graph.schedule().inline("slow")), ones(256, 256), "recomputation"


def odd_channels():
    y = yv.input("x", (1, 96, 96, 3)).depthwise_conv2d(9, stride=2, name="slow")
    return yv.Graph(y=y).compile(threads=1), ones(1, 96, 96, 3), "poorly filled vectors"


def subnormal_inputs():
    y = yv.input("x", (256, 512)).dense(128, name="slow").dense(16, name="fine")
    return yv.Graph(y=y).compile(threads=1), {"x": np.full((256, 512), 1e-40, np.float32)}, "subnormal inputs"


def subnormal_weights():
    y = after_a_healthy_layer().dense(np.full((512, 128), 1e-40, np.float32), name="slow")
    return yv.Graph(y=y).compile(threads=1), ones(256, 128), "subnormal inputs"


def lost_fusion():
    y = yv.input("x", (4096, 16)).dense(128, name="fine").multiply(2, name="slow").add(1).relu().multiply(3)
    return yv.Graph(y=y).compile(threads=1, fuse=False), ones(4096, 16), "fusion off"


def one_row():
    y = after_a_healthy_layer(rows=1).dense(np.ones((16384, 128), np.float32), name="slow")
    return yv.Graph(y=y).compile(threads=1), ones(1, 128), "weight-bound"


def other_sizes():
    y = yv.input("x", ("N", 256)).dense(256, name="slow")
    runtime = yv.Graph(y=y).compile(threads=1, sizes={"N": 1})
    return runtime, ones(512, 256), "planned for other sizes"


def doubles():
    y = after_a_healthy_layer().astype("float64").dense(np.ones((512, 128)), name="slow")
    return yv.Graph(y=y).compile(threads=1), ones(256, 128), "float64"


def in_python():
    median = yv.Registry().opaque("Median", lambda a: np.median(a, axis=1), shape=lambda x: x.shape[:1])
    return (
        yv.Graph(y=median(after_a_healthy_layer(), name="slow")).compile(threads=1),
        ones(256, 128),
        "Python function",
    )


def costly_functions():
    y = yv.input("x", (256, 256)).sin().exp().cos(name="slow")
    return yv.Graph(y=y).compile(threads=1), ones(256, 256), "costly functions"


def scattered_copy():
    y = yv.input("x", (64, 64, 64, 2)).transpose((3, 2, 1, 0), name="slow")
    return yv.Graph(y=y).compile(threads=1), ones(64, 64, 64, 2), "data movement"


PLANTED = (
    no_vectors,
    recomputed,
    odd_channels,
    subnormal_inputs,
    subnormal_weights,
    lost_fusion,
    one_row,
    other_sizes,
    doubles,
    in_python,
    costly_functions,
    scattered_copy,
)
