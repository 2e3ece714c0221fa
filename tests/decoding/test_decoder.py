"""Prompts, steps and sampling, against uncached passes with NumPy."""

import numpy as np
import pytest

import ynnviz as yv
from tests.decoding.models import uncached_logits
from ynncore.decoding.code import RunKind
from ynncore.decoding.sampling import Sampler
from ynncore.runtime.launch_plan import LaunchPlan
from ynnviz.api.decoding.text import Spelling

PROMPT = [5, 200, 31, 31, 9]


def softmax(logits):
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("length", [1, 5, 257, 300])
def test_greedy_tokens_are_those_of_an_uncached_pass(graph, decoder, length):
    prompt = np.random.default_rng(length).integers(256, size=length).tolist()
    result = decoder.generate(prompt, tokens=8, stop=())
    expected = uncached_logits(graph, prompt + result.ids)[length - 1 : -1]
    assert result.ids == expected.argmax(1).tolist()
    assert [token.position for token in result.tokens] == list(range(length, length + 8))
    np.testing.assert_allclose([token.probability for token in result.tokens], softmax(expected).max(1), 1e-3)


def test_logits_of_every_row_and_none_for_a_prompt(graph, decoder):
    ids = list(range(256)) + PROMPT
    np.testing.assert_allclose(decoder.logits(ids), uncached_logits(graph, ids), atol=2e-4)
    prompt, step = (decoder.engine.runtime(kind) for kind in (RunKind.PROMPT, RunKind.STEP))
    assert "logits" not in prompt.stateful.graph.outputs
    assert len(prompt.executable.updates) == len(step.executable.updates) == 4


def test_stopping_resuming_and_interleaved_streams(decoder):
    whole = decoder.generate(PROMPT, tokens=10, stop=()).ids
    assert decoder.generate(PROMPT, tokens=10, stop={whole[3]}).ids == whole[: whole.index(whole[3]) + 1]
    first = decoder.generate(np.array([PROMPT]), tokens=4, stop=()).ids
    assert first + decoder.generate(tokens=6, stop=(), resume=True).ids == whole
    more = decoder.generate([1, 2], tokens=3, stop=(), resume=True).ids
    assert decoder.history == [*PROMPT, *whole, 1, 2, *more]
    assert decoder.generate([*PROMPT, *whole, 1, 2], tokens=3, stop=()).ids == more
    pairs = zip(decoder.stream(PROMPT, 10, stop=()), decoder.stream([5, 3], 10, stop=()), strict=True)
    assert [token.id for token, _ in pairs] == whole


def test_it_is_usable_after_an_interrupt(decoder, monkeypatch):
    whole, choose, calls = decoder.generate(PROMPT, tokens=6, stop=()).ids, Sampler.choose, iter(range(9))

    def interrupted(sampler, logits):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return choose(sampler, logits)

    monkeypatch.setattr(Sampler, "choose", interrupted)
    with pytest.raises(KeyboardInterrupt):
        decoder.generate(PROMPT, tokens=6, stop=())
    assert decoder.generate(tokens=3, stop=(), resume=True).ids == whole[3:]


def test_a_seed_repeats_its_sample(decoder):
    a, b, c = (decoder.generate(PROMPT, 12, temperature=1, seed=seed, stop=()).ids for seed in (1, 1, 2))
    assert a == b != c


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((1,), [0.1, 0.4, 0.2, 0.3]),
        ((0.5,), [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ((1, 2), [0, 4 / 7, 0, 3 / 7]),
        ((1, None, 0.75), [0, 4 / 9, 2 / 9, 3 / 9]),
        ((1e-300,), [0, 1, 0, 0]),
    ],
)
def test_samples_follow_the_distribution(options, expected):
    sampler, logits = Sampler(*options), np.log(np.float32([0.1, 0.4, 0.2, 0.3]))
    counts = np.bincount([sampler.choose(logits)[0] for _ in range(2000)], minlength=4)
    np.testing.assert_allclose(counts / 2000, expected, atol=0.035)
    assert list(counts > 0) == [share > 0 for share in expected]


def test_text_goes_in_and_comes_out(decoder):
    tokenizer = decoder.tokenizer
    result = decoder.generate("Hello", tokens=20)
    assert result.prompt == tokenizer.encode("Hello")
    assert result.text == tokenizer.decode(result.ids)
    spelling = Spelling(tokenizer, result.prompt)
    assert [spelling.add(each) for each in tokenizer.encode(" é猫")] == [" ", "", "é", "", "", "猫"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": [1, 256]}, "id 256 at position 1, and the model's vocabulary is 0 to 255"),
        ({"prompt": [-1]}, "id -1"),
        ({"prompt": [1.5]}, "integer ids"),
        ({"prompt": [[1], [2]]}, "one text"),
        ({"prompt": []}, "empty"),
        ({"prompt": [1] * 390, "tokens": 11}, "390 tokens and 11 new ones do not fit .* 400"),
        ({"prompt": [1], "tokens": -1}, "0 or more"),
        ({"prompt": [1], "top_k": 5}, "Give a temperature"),
        ({"prompt": [1], "temperature": 1, "top_p": 0}, "above 0"),
    ],
)
def test_wrong_requests_fail_at_the_call(decoder, arguments, message):
    with pytest.raises(yv.ArgumentError, match=message):
        decoder.stream(**arguments)


def test_graphs_that_are_no_decoders(graph):
    presents = {name: tensor for name, tensor in graph.outputs.items() if name != "logits"}
    extra = graph.outputs["logits"] + yv.input("image", (256,))
    for other, message in (
        (yv.zoo.small_cnn(), "no key-value cache"),
        (yv.Graph(presents), "one output must be the logits"),
        (yv.Graph(presents, logits=extra), "input 'image'"),
    ):
        with pytest.raises(yv.ArgumentError, match=f"not a decoder: .*{message}"):
            yv.Decoder(other)
    with pytest.raises(yv.ArgumentError, match="no tokenizer"):
        yv.Decoder(graph).generate("Hello")


def test_a_table_of_positions_limits_the_context():
    ids, positions = (yv.input(name, ("B", "T"), "int32") for name in ("tokens", "position_ids"))
    x = yv.constant(np.eye(8, dtype="f4")).gather(ids) + yv.constant(np.ones((20, 8), "f4")).gather(positions)
    present = yv.concatenate([yv.input("past", ("B", "P", 8)), x], 1)
    assert yv.Decoder(yv.Graph(scores=x.attention(present, present), present=present)).context == 20


def test_a_quantized_model_decodes_from_its_saved_file(graph, tmp_path):
    narrow = graph.quantize(mode="dynamic", bits=4)
    narrow.save(tmp_path / "m.onnx")
    decoder = yv.Decoder(yv.load(tmp_path / "m.onnx"), threads=1)
    result = decoder.generate(PROMPT, tokens=4)
    assert decoder.context == 400
    assert result.ids == uncached_logits(narrow, PROMPT + result.ids)[4:-1].argmax(1).tolist()


def test_steps_at_new_lengths_change_one_plan_in_place(graph, decoder, monkeypatch):
    decoder.generate(PROMPT, 2)
    made, make = [], LaunchPlan.__init__
    monkeypatch.setattr(LaunchPlan, "__init__", lambda plan, *given: made.append(plan) or make(plan, *given))
    result = decoder.generate(PROMPT, 300, temperature=1, stop=())
    assert len(made) < 60 and len({id(plan.arena) for plan in made}) == 1
    expected = softmax(uncached_logits(graph, PROMPT + result.ids)[4:-1])[range(300), result.ids]
    np.testing.assert_allclose([token.probability for token in result.tokens], expected, 2e-3)
