"""What the scaling benchmark's jobs start from: models of a given depth, in each form that a call takes."""

from functools import cached_property
from pathlib import Path

import numpy as np

import ynnviz as yv
from tests.decoding.models import tiny_llama
from tests.formats.onnx import flow
from tests.formats.onnx.models import make_model, node
from tests.formats.tflite.writer import ModelWriter


def network(blocks):
    x = yv.input("x", ("N", 12, 12, 3)).conv2d(16, 3, name="stem")
    for block in range(blocks):
        y = (
            x.conv2d(32, 1, name=f"b{block}/expand", seed=blocks)
            .relu()
            .depthwise_conv2d(3, name=f"b{block}/filter", seed=blocks)
        )
        x = x + y.conv2d(16, 1, name=f"b{block}/project", seed=blocks)
    return yv.Graph(y=x.mean((1, 2)).dense(10, name="head"))


class Model:
    """What the jobs start from. Each part is made outside the measurement."""

    def __init__(self, blocks, folder):
        self.blocks, self.folder = blocks, Path(folder)
        self.feeds = {"x": np.random.default_rng(0).random((1, 12, 12, 3), np.float32)}

    @property
    def graph(self):
        """A new one each time, so that no job profits from what another cached."""
        return network(self.blocks)

    @property
    def schedule(self):
        return self.graph.schedule()

    @property
    def history(self):
        """Of the network with a pad in each block for the optimizer to remove."""
        x = yv.input("x", ("N", 12, 12, 3)).conv2d(16, 3, name="stem")
        for _ in range(self.blocks):
            x = x + x.pad(((0, 0), (1, 1), (1, 1), (0, 0))).conv2d(16, 3, padding="valid").relu() * 0.5
        return yv.Graph(y=x).optimize()

    @property
    def profile(self):
        return self.runtime.profile(self.feeds, runs=5)

    @property
    def explorer(self):
        return self.profile.explore()

    @cached_property
    def runtime(self):
        runtime = self.graph.compile(threads=1)
        runtime.setup(self.feeds)
        return runtime

    @cached_property
    def int8(self):
        return self.graph.quantize([self.feeds])

    @cached_property
    def broken(self):
        return self.graph.quantize([{"x": self.feeds["x"] / 8}])

    @cached_property
    def files(self):
        paths = [str(self.folder / name) for name in ("float.onnx", "int8.onnx", "x.npy")]
        self.graph.save(paths[0])
        self.int8.save(paths[1])
        np.save(paths[2], self.feeds["x"])
        return paths

    @cached_property
    def planned(self):
        """A schedule to derive others from, whose last layer has plain loops."""
        return self.schedule.reset("head")

    @cached_property
    def fused(self):
        """The same, with the first block's filter computed inside the loop of its reader."""
        plain = self.planned.compute_root("b0/filter").reset("b0/filter")
        reader = plain.stages[plain.stages.index("b0/filter") + 1]
        plain = plain.reset(reader)
        return plain.compute_at("b0/filter", reader, plain.loops(reader)[-3]), reader

    @cached_property
    def measured(self):
        return self.profile

    @cached_property
    def animation(self):
        return self.planned.animate()

    @property
    def comparison(self):
        return yv.compare(self.graph, self.broken, [self.feeds])

    @property
    def one_fault(self):
        """`repair` compares again after each remedy, so its work is the faults times the depth."""
        graph = self.graph
        return yv.compare(graph, graph.quantize([{"x": self.feeds["x"] / 8}], only=["stem"]), [self.feeds])

    @property
    def editor(self):
        editor = self.planned.explore(self.feeds, threads=1)
        editor.wait()
        return editor

    @cached_property
    def chain(self):
        """Few elements, for the tools that interpret one element at a time."""
        x = yv.input("x", (4, 4))
        for block in range(self.blocks):
            x = x.dense(4, name=f"layer{block}").relu()
        return yv.Graph(y=x)

    @cached_property
    def branches(self):
        """An ONNX model with a branch in each block."""
        nodes = []
        for block in range(self.blocks):
            sides = ([node(kind, [f"x{block}"], [f"{kind}{block}"])] for kind in ("Sin", "Cos"))
            nodes.append(flow.branch("c", *sides, [f"x{block + 1}"], f"choice{block}"))
        return make_model(nodes, {"x0": ("N",), "c": flow.TRUE}, [f"x{self.blocks}"])

    @cached_property
    def tflite(self):
        writer, options = ModelWriter(), {"FullyConnectedOptions": {}}
        x, random = writer.input((1, 8), name="x"), np.random.default_rng(0)
        for _ in range(3 * self.blocks):
            weights = random.random((8, 8), np.float32)
            x = writer.apply("FULLY_CONNECTED", x, weights, weights[0], shape=(1, 8), **options)
        writer.graph.outputs.append(x)
        return writer.bytes()

    @cached_property
    def module(self):
        """A PyTorch module, and an example of its input."""
        import torch

        blocks = (torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()) for _ in range(self.blocks))
        return torch.nn.Sequential(*blocks).eval(), torch.ones(2, 8)

    @cached_property
    def imported(self):
        return yv.load(*self.module)

    @cached_property
    def foreign_profile(self):
        """ONNX Runtime's, of the float file."""
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(self.folder / "profile")
        session = onnxruntime.InferenceSession(self.files[0], options)
        session.run(None, self.feeds)
        return yv.load(self.files[0]), session.end_profiling()

    @cached_property
    def llama(self):
        """Its folder."""
        (self.folder / "llama").mkdir()
        return tiny_llama(self.folder / "llama", num_hidden_layers=self.blocks // 2)

    @cached_property
    def decoder(self):
        decoder = yv.Decoder(yv.zoo.llama(self.llama), threads=1)
        decoder.generate([1, 2, 3], tokens=2)
        decoder.logits([1, 2, 3])
        return decoder

    @property
    def generation(self):
        return self.decoder.generate([1, 2, 3], tokens=4)

    @cached_property
    def program(self):
        @yv.device.program
        def rotate(k):
            x, y = k.input("x", 8), k.output("y", 8)
            with k.blocks(b=1), k.threads(t=8) as t:
                ring, held = k.shared("ring", 8), k.local("held")
                held[()] = x[t]
                for _ in range(self.blocks):
                    ring[t] = held[()]
                    k.barrier()
                    held[()] = ring[(t + 1) % 8]
                    k.barrier()
                y[t] = held[()]

        return rotate


def formulas(blocks):
    """A network of the user's own operators."""
    largest, x = yv.reducer(np.maximum, -np.inf), yv.input("x", (8, 8))
    for _ in range(blocks):
        k = yv.reduce_axis(8)
        x = yv.compute((8, 8), lambda i, j, x=x, k=k: largest(x[i, k] * x[k, j], k)).cumsum(1)
    return yv.Graph(y=x)


def builder_functions(blocks):
    """A network of the builder's free functions."""
    x = yv.input("x", (4, 4))
    for _ in range(blocks):
        ramp, ones = yv.iota((4, 4)), yv.constant(np.ones((4, 4), np.float32))
        x = yv.where(ramp > 1, yv.maximum(x, 0), yv.minimum(yv.matmul(x, ones), 1))
        x = yv.einsum("kij->ij", yv.stack([x, yv.concatenate([x[2:], x[:2]])]))
    return yv.Graph(y=x)
