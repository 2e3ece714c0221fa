"""Looking into a generation: its pictures, its steps, and another decoder on its text."""

import html
from xml.etree import ElementTree

import numpy as np
import pytest

import ynnviz as yv
from tests.decoding.models import tiny_llama, tiny_weights, uncached_logits
from tests.decoding.test_decoder import softmax


@pytest.fixture(scope="module")
def result(decoder):
    return decoder.generate("<b>a & b</b>", tokens=12, stop=())


def test_the_parts_add_up_to_each_tokens_real_time(result):
    times = result.times()
    assert list(times) == ["attention", "feed-forward", "head", "other kernels", "outside kernels"]
    assert all((part > 0).all() for part in times.values())
    np.testing.assert_allclose(sum(times.values()), [token.time_ns for token in result.tokens[1:]])


def test_a_step_reads_each_weight_once_and_the_cache(result):
    assert result._costs.weight_bytes == pytest.approx(sum(w.nbytes for w in tiny_weights().values()), 0.1)
    assert result._costs.cache_bytes[-1] == result.tokens[-1].position * 2 * 2 * 32 * 4


def test_it_draws_itself_and_its_text_stays_text(decoder, result, tmp_path):
    page = result.draw()
    assert [picture.title for picture in page.pictures] == ["Text", "Time of each step", "Memory"]
    chips = ElementTree.fromstring(page.pictures[0].svg).findall(".//{*}text")
    assert "".join(chip.text for chip in chips).startswith("<b>a·&·b</b>")
    assert "probability" in html.unescape(result._repr_mimebundle_()["text/html"])
    result.save(tmp_path / "generation.png")
    for count, pictures in ((0, 1), (1, 1), (2, 3)):
        assert len(decoder.generate([1], count).draw().pictures) == pictures


@pytest.mark.parametrize("step", [0, 5, -1])
def test_a_steps_tensors_and_compiled_attention_weights_agree(result, step):
    tensors, attention = result.inspect(step), result.attention(step)
    assert tensors["logits"].argmax() == result.ids[step]
    expected = [tensors[f"layer{layer}/attention/weights"].reshape(4, -1) for layer in range(2)]
    np.testing.assert_allclose(attention.weights, expected, atol=1e-5)
    assert attention.weights.shape == (2, 4, result.tokens[step].position)
    assert [each.draw().pictures[1].title for each in (attention, result.attention(step, 1))] == [
        "By layer",
        "By head",
    ]


def test_weights_inside_an_attention_operator():
    x = yv.constant(np.eye(4, dtype="f4")).gather(yv.input("ids", (1, "new"), "int64"))
    seen = yv.concatenate([yv.input("past", (1, "old", 4)), x], 1)
    result = yv.Decoder(yv.Graph(logits=x.attention(seen, seen), present=seen)).generate([2, 0, 2], 1)
    np.testing.assert_allclose(result.attention().weights[0, 0], softmax(np.array([0.5, 0, 0.5])), 1e-5)


def test_looking_leaves_the_decoder_as_it_was(decoder, result):
    profile = result.profile(3, runs=3)
    assert profile.sizes["past"] == result.tokens[3].position - 1
    assert {"attention", "feed-forward", "head"} <= {record["role"] for record in profile.records("role")}
    assert decoder.generate(result.prompt, 12, stop=()).ids == result.ids


def test_a_comparison_finds_the_layer_that_was_changed(graph, decoder, result, tmp_path):
    same = result.compare(decoder)
    assert (same.agreement, same.divergence, same.first_difference, same.worst) == (1, 0, None, None)
    weights = tiny_weights()
    weights["model.layers.1.self_attn.v_proj.weight"] *= -1
    other = yv.zoo.llama(tiny_llama(tmp_path, weights))
    changed = result.compare(yv.Decoder(other, 1))
    assert changed.worst == "layer 1" and not changed.layers["layer 0"].any()
    ids = result.prompt + result.ids[:-1]
    p, q = (softmax(uncached_logits(each, ids)[-12:]) for each in (graph, other))
    np.testing.assert_allclose([t.divergence for t in changed.tokens], (p * np.log(p / q)).sum(1), 1e-2)
    assert changed.first_difference == np.flatnonzero(p.argmax(1) != q.argmax(1))[0]
    assert len(changed.draw().pictures) == 2


def test_wrong_questions(graph, result):
    for question, message in (
        (lambda: result.inspect(12), "no step 12 among 12"),
        (lambda: result.attention(0, layer=2), "no layer 2 among 2"),
        (lambda: result.compare(graph), "takes a yv.Decoder, not Graph"),
        (lambda: result.compare(yv.Decoder(graph, context=8)), "context of 8"),
    ):
        with pytest.raises(yv.ArgumentError, match=message):
            question()
