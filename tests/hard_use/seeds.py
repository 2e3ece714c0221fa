"""The sound models that mutants are made from, in families. Each family imports only what it needs."""

import random
import warnings
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from tests.fetch_models import models_folder
from tests.published import model_files


@dataclass(frozen=True)
class Seed:
    name: str
    content: bytes
    feeds: dict = field(default_factory=dict)


def from_onnx(name, model, feeds):
    return Seed(name, model.SerializeToString(), feeds)


def from_tflite(name, writer, *arrays):
    main = writer.model.subgraphs[0]
    names = [main.tensors[index].name for index in main.inputs]
    return Seed(name, writer.bytes(), dict(zip(names, arrays, strict=True)))


@cache
def published():
    files = [path for path in model_files(models_folder()) if path.parent == models_folder()]
    return [Seed(path.name, path.read_bytes()) for path in files]


@cache
def control_flow():
    """Branches, loops, sequences, variables and sizes from data, in both formats."""
    from tests.formats.onnx import flow
    from tests.formats.onnx.test_sizes_from_data import COMPUTED, X, computed
    from tests.formats.tflite import test_state as state

    seeds = [from_onnx(make.__name__, make(), feeds) for make, each in flow.CASES.items() for feeds in each]
    for kind, operands in COMPUTED.items():
        outputs = ("y", "at") if kind == "TopK" else ("y",)
        seeds.append(from_onnx(kind, *computed(kind, [X, *operands(np.random.default_rng(0))], outputs)))
    for steps in (0, 1, 3):
        flag = np.array([steps > 0])
        seeds += [
            from_tflite("WHILE", state.loop_over_rows(), np.int32(steps), state.real(4, 2)),
            from_tflite("IF", state.exp_or_negate(), flag, state.real(3)),
            from_tflite("variables", state.counter(), flag),
        ]
    seeds.append(from_tflite("LSTM", state.sequence_lstm({}, {"peepholes": True}), state.real(2, 4, 3)))
    return shuffled(seeds)


@cache
def onnx_operators():
    """ONNX's own tests of single operators, Scan, Loop and If among them: up to two of each operator."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases() if "expanded" not in case.name]
    by_operator = {}
    for case in cases:
        arrays, graph = case.data_sets[0][0], case.model.graph
        if all(isinstance(array, np.ndarray | np.generic) for array in arrays):
            feeds = {declared.name: array for declared, array in zip(graph.input, arrays, strict=True)}
            by_operator.setdefault(graph.node[-1].op_type, []).append(from_onnx(case.name, case.model, feeds))
    return shuffled(seed for seeds in by_operator.values() for seed in shuffled(seeds)[:2])


@cache
def contributed_operators():
    """ONNX Runtime's own."""
    from tests.formats.onnx.test_contrib import CASES, built

    return shuffled(from_onnx(name, *built(name)) for name in CASES)


@cache
def tflite_operators():
    from tests.formats.tflite.cases import CASES
    from tests.formats.tflite.test_operators import one_operator

    seeds = []
    for case in CASES:
        kind, operands, results, options = case.values[:4]
        writer, arrays = one_operator(kind, operands, results, **options)
        seeds.append(from_tflite(kind, writer, *arrays))
    return shuffled(seeds)


def shuffled(seeds):
    """In a fixed order, so that a short run meets seeds of every kind."""
    seeds = list(seeds)
    random.Random(0).shuffle(seeds)
    return seeds


FAMILIES = {
    family.__name__: family
    for family in (published, control_flow, onnx_operators, contributed_operators, tflite_operators)
}
