"""The zoo's Llama against `transformers`, and files that it must refuse."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ynnviz as yv
from tests.decoding.models import tiny_llama, tiny_weights, uncached_logits

IDS = list(range(3, 250, 7))
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model_type": "qwen2", "tie_word_embeddings": False, "rope_theta": 500.0},
        {"rope_scaling": {"rope_type": "llama3", "original_max_position_embeddings": 64, **LLAMA3}},
        {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0}},
        {"model_type": "mistral", "sliding_window": None},
    ],
)
def test_logits_are_those_of_transformers(tmp_path, settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_llama(tmp_path, **settings))
    expected = model(torch.tensor([IDS])).logits[0].detach().numpy()
    np.testing.assert_allclose(uncached_logits(yv.zoo.llama(tmp_path), IDS), expected, atol=1e-4)


def test_shards_of_bfloat16(tmp_path):
    weights = {name: array.astype(ml_dtypes.bfloat16) for name, array in tiny_weights().items()}
    whole = yv.zoo.llama(tiny_llama(tmp_path, {name: array.astype("f4") for name, array in weights.items()}))
    (tmp_path / "model.safetensors").unlink()
    places = {name: f"part{number % 2}.safetensors" for number, name in enumerate(weights)}
    for file in set(places.values()):
        save_file({name: weights[name] for name in weights if places[name] == file}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    np.testing.assert_array_equal(uncached_logits(yv.zoo.llama(tmp_path), IDS), uncached_logits(whole, IDS))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "gemma"}, "model_type to 'gemma'"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"sliding_window": 16}, "sliding_window"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_scaling to 'yarn'"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"num_key_value_heads": 3}, "multiple"),
        ({"intermediate_size": 100}, r"gate_proj.weight' is \[96, 64\]"),
        ({"num_hidden_layers": 10**9}, "no tensor 'model.layers.2"),
        ({"num_hidden_layers": 1}, "lacks: 'model.layers.1"),
    ],
)
def test_a_setting_is_refused_by_name(tmp_path, settings, message):
    with pytest.raises(yv.Error, match=message):
        yv.zoo.llama(tiny_llama(tmp_path, tiny_weights(), **settings))


def test_missing_and_damaged_files(tmp_path):
    with pytest.raises(yv.FormatError, match="neither a folder nor a name"):
        yv.zoo.llama(tmp_path / "absent")
    with pytest.raises(yv.FormatError, match=r"has no config\.json"):
        yv.zoo.llama(tmp_path)
    for file in ("model.safetensors", "config.json"):
        (tiny_llama(tmp_path) / file).write_text("{")
        with pytest.raises(yv.FormatError, match=f"cannot read .*{file}"):
            yv.zoo.llama(tmp_path)


def test_a_chat_follows_the_models_template(tmp_path):
    tokenizer = yv.zoo.tokenizer(tiny_llama(tmp_path))
    template = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}"
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, "bos_token": "^"}))
    assert tokenizer.decode(tokenizer.chat("Hi")) == "^user: Hi;"
    assert tokenizer.stop_ids == [7]
