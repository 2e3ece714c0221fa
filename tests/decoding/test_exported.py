"""A decoder as PyTorch's exporter writes it, with a mask and a table of positions."""

import pytest

import ynnviz as yv


@pytest.mark.filterwarnings("ignore")
def test_an_exported_gpt2_gives_the_tokens_of_transformers(tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tests.decoding.exporting import export, greedy

    torch.manual_seed(0)
    sizes = {"vocab_size": 90, "n_positions": 48, "n_embd": 32, "n_layer": 1, "n_head": 2}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, initializer_range=0.5))
    decoder = yv.Decoder(yv.load(export(model, tmp_path / "gpt2.onnx")), threads=1)
    result = decoder.generate([5, 9, 2], tokens=40)
    assert result.ids == greedy(model, [5, 9, 2], 40) and len(set(result.ids)) > 5
    assert decoder.context == 48
    assert all(result.times()[part].all() for part in ("attention", "feed-forward", "head"))
