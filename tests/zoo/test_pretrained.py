"""The zoo's real weights. A test is skipped when its download is not to be had."""

import os
import subprocess
import sys

import numpy as np
import pytest

import ynnviz as yv
from tests.availability import unavailable
from tests.passes.compress.layers import picture

CATS = range(281, 286)


def downloaded(function, **options):
    try:
        return function(**options)
    except yv.FormatError as error:
        if "cannot download" not in str(error):
            raise
        unavailable(str(error))


@pytest.mark.parametrize("network", [yv.zoo.resnet18, yv.zoo.mobilenet_v2])
def test_a_cat_is_a_cat_in_float_and_in_int8(models, network):
    graph, classes = downloaded(network, pretrained=True), downloaded(yv.zoo.imagenet_classes)
    cat, *others = (
        {"image": picture(models, name, 224) / 255}
        for name in ("cat.bmp", "grace_hopper.bmp", "kitten_224.png")
    )
    for version in (graph, graph.quantize(others)):
        best = version.compile().run(cat)["probs"].argmax()
        assert best in CATS and "cat" in classes[best]


@pytest.mark.parametrize("quantized", [False, True])
def test_like_sentences_have_like_embeddings(quantized):
    runtime = downloaded(yv.zoo.minilm, quantized=quantized).compile()
    texts = ["A cat sleeps on the sofa.", "The kitten is napping on a couch all day.", "Interest rates rose."]
    cat, kitten, rates = runtime.run(yv.zoo.tokenize(texts))["embedding"]
    assert cat @ cat == pytest.approx(1, abs=1e-5)
    assert cat @ kitten > 0.5 > 0.2 > cat @ rates
    assert runtime.run(yv.zoo.tokenize(texts[2]))["embedding"][0] @ rates > (0.98 if quantized else 0.9999)


def test_tokens_are_padded_and_never_cut():
    tokens = downloaded(yv.zoo.tokenize, sentences=["Hello world", ""])
    assert tokens["input_ids"].tolist() == [[101, 7592, 2088, 102], [101, 102, 0, 0]]
    np.testing.assert_array_equal(tokens["attention_mask"], tokens["input_ids"] > 0)
    with pytest.raises(yv.Error, match="sentence 1 has 602 tokens"):
        yv.zoo.tokenize(["short", "word " * 600])


def test_offline_the_error_says_what_is_missing(tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", "import ynnviz; ynnviz.zoo.resnet18(pretrained=True)"]
    message = subprocess.run(command, env=environment, capture_output=True, text=True).stderr.splitlines()[-1]
    assert "FormatError: cannot download 'model.safetensors' of timm/resnet18.a1_in1k" in message


def test_wrong_requests_download_nothing(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    with pytest.raises(yv.ArgumentError, match="width=1 and classes=1000"):
        yv.zoo.resnet18(width=0.5, pretrained=True)
    with pytest.raises(yv.ArgumentError, match="list of strings"):
        yv.zoo.tokenize([1])
