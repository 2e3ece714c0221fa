import numpy as np
import pytest

from tests.formats.onnx.flow import TRUE, loop
from tests.formats.onnx.models import make_model, node
from tests.hard_use import mutants
from tests.hard_use.mutants import ACCEPTABLE, load_and_run, mutant, outcomes
from tests.hard_use.seeds import FAMILIES, from_onnx


@pytest.mark.parametrize("family", FAMILIES)
def test_damaged_models_run_or_are_refused(family, request):
    if family == "published":
        request.getfixturevalue("models")
    results = dict(outcomes(family, 0, 16 if family == "published" else 40))
    assert {number: text for number, text in results.items() if text not in ACCEPTABLE} == {}
    assert {"ran", "refused"} <= set(results.values())


def test_a_mutant_is_the_same_each_time():
    first, again = ([mutant("control_flow", number).content for number in range(8)] for _ in range(2))
    assert first == again != [seed.content for seed in FAMILIES["control_flow"]()[:8]]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_endless_loop_is_interrupted(monkeypatch):
    steps = loop(["", "c", "x"], [node("Neg", ["s"], ["t"])], ["s"], ["t"], ["y"])
    model = make_model([steps], {"x": (3,), "c": TRUE})
    monkeypatch.setattr(mutants, "RUN_SECONDS", 0.5)
    assert load_and_run(from_onnx("endless", model, {"x": np.ones(3), "c": TRUE})) == "interrupted"
