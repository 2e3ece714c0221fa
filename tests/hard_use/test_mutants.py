from tests.hard_use.mutants import mutant, outcomes


def test_damaged_models_run_or_are_refused(models):
    results = dict(outcomes(models.resolve(), 0, 48))
    assert {number: text for number, text in results.items() if text not in ("ran", "refused")} == {}
    assert set(results.values()) == {"ran", "refused"}


def test_a_mutant_is_the_same_each_time(models):
    path, content = mutant(models, 5)
    assert content == mutant(models, 5)[1] != path.read_bytes()
