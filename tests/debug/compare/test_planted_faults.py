from itertools import cycle, islice

import numpy as np
import pytest

import ynnviz as yv
from tests.debug import faults
from tests.debug.published import samples_for

FILES = (
    "resnet8_f32.tflite",
    "micro_kws_f32.onnx",
    "mnist_cntk.onnx",
    "vww_f32.tflite",
    "face_short_fp16.tflite",
)
TRIALS_A_MODEL = 4
SEEDS = range(5)


@pytest.fixture(scope="module")
def loaded(models):
    graphs = {file: yv.load(models / file) for file in FILES}
    return [faults.Model(graph, samples_for(models, file, graph, 1)) for file, graph in graphs.items()]


def test_the_culprit_is_right_in_95_of_100_trials(loaded):
    misses, trials = [], 0
    for file, model in zip(FILES, loaded, strict=True):
        is_colour = next(iter(model.samples[0].values())).shape[-1] == 3
        planters = cycle(plant for plant in faults.PLANTERS if is_colour or plant is not faults.swap_channels)
        for seed in SEEDS:
            random = np.random.default_rng(seed)
            for plant in islice(planters, TRIALS_A_MODEL):
                reference, faulty, name = plant(model, random)
                trials += 1
                if (culprit := yv.compare(reference, faulty, model.samples).culprit) != name:
                    misses.append((file, seed, plant.__name__, name, culprit))
    assert trials == 100
    assert len(misses) <= 5, misses


@pytest.mark.parametrize(
    ("plant", "cause"), faults.PLANTERS.items(), ids=lambda x: getattr(x, "__name__", "")
)
def test_each_cause_is_confirmed_by_its_remedy(loaded, plant, cause):
    model = loaded[0]
    reference, faulty, _ = plant(model, np.random.default_rng(1))
    found = yv.compare(reference, faulty, model.samples).diagnosis
    assert found.cause == cause
    assert found.after < found.before / 2
    assert yv.compare(reference, found.graph, model.samples).culprit is None


def test_an_optimized_graph_has_no_culprit(loaded):
    for model in loaded:
        for graph in (model.graph, model.int8):
            assert yv.compare(graph, graph.optimize().graph, model.samples).culprit is None


def test_sound_narrow_types_have_no_culprit(loaded):
    for model in loaded[:4]:
        for other in (model.int8, model.graph.to_fp16(), model.graph.quantize(mode="int4")):
            assert yv.compare(model.graph, other, model.samples).culprit is None
