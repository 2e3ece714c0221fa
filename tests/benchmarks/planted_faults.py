"""How often `compare` names the module in which a fault was planted after the export.

Run `python -m tests.benchmarks.planted_faults [NAME ...]`. The goal is 95 of 100 trials, and no culprit in a
healthy pair. The networks are small configurations with random weights, so nothing is downloaded.
"""

import copy
import sys
from itertools import cycle

import numpy as np
import timm
import torch
import torchvision
import transformers

import ynnviz as yv
from tests.debug.modules import PLANTERS, layers_that_run, settled

TRIALS = 20


def pictures(count):
    return torch.randn(count, 3, 64, 64)


def tokens(count):
    return torch.randint(0, 100, (count, 12))


def regnet():
    blocks = torchvision.models.regnet.BlockParams([1, 2, 1], [16, 32, 48], [8] * 3, [1.0] * 3, [2] * 3, 0.25)
    return torchvision.models.RegNet(blocks, num_classes=10), pictures


def densenet():
    return torchvision.models.DenseNet(8, (2, 2), 16, drop_rate=0.1, num_classes=10), pictures


def mobilenet_v3():
    return torchvision.models.mobilenet_v3_small(width_mult=0.25, num_classes=10), pictures


def convnext():
    sizes = {"depths": (1, 1, 2, 1), "dims": (16, 24, 32, 48), "num_classes": 10}
    return timm.models.ConvNeXt(**sizes, ls_init_value=0.5, drop_rate=0.1), pictures


def roberta():
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    return transformers.RobertaModel(transformers.RobertaConfig(vocab_size=100, **sizes)), tokens


NETWORKS = (regnet, densenet, mobilenet_v3, convnext, roberta)


def trials(network):
    """The number of faults that were named, after the healthy pair has passed."""
    torch.manual_seed(0)
    module, inputs = network()
    module, example = settled(module, inputs(8)), inputs(1)
    graph, random = yv.load(module, example), np.random.default_rng(0)
    print(f"{network.__name__}: healthy {yv.compare(module, graph, [example, inputs(1)])}", flush=True)
    print(f"  with ONNX Runtime {yv.compare(graph, 'onnxruntime', dict.fromkeys(graph.inputs, example))}")
    named = done = 0
    for plant in cycle(PLANTERS):
        faulty = copy.deepcopy(module)
        if (path := plant(faulty, layers_that_run(faulty, example), random)) is None:
            continue
        culprit = yv.compare(faulty, graph, inputs(1)).culprit
        named, done = named + (culprit == path), done + 1
        if culprit != path:
            print(f"  {plant.__name__} in {path}: blamed {culprit}", flush=True)
        if done == TRIALS:
            return named


def main():
    chosen = [network for network in NETWORKS if network.__name__ in sys.argv[1:] or not sys.argv[1:]]
    print(f"Named {sum(map(trials, chosen))} of {TRIALS * len(chosen)}")


if __name__ == "__main__":
    main()
