"""Further architectures in small configurations with random weights, as `torch_models.Case`s."""

from functools import partial

from tests.benchmarks.torch_models import Case, noise, padded_text, settled, tokens, vision

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
SEQ2SEQ = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
}
SEQ2SEQ |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4}


def from_timm(name, side=64, **options):
    import timm
    import torch

    torch.manual_seed(0)
    module = settled(timm.create_model(name, num_classes=10, **options), noise(4, 3, side, side))
    example, second = ({"x": noise(batch, 3, side, side)} for batch in (1, 3))
    return Case(name, module, example, {"x": ("N", 3, side, side)}, second)


def from_transformers(kind, arguments, sizes=None, head="AutoModel", **settings):
    """`arguments(batch, length)` gives an example. `sizes` names what those two are in each input."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    module = settled(getattr(transformers, head).from_config(config), **arguments(2, 12))
    return Case(kind, module, arguments(2, 12), sizes or {}, arguments(3, 9) if sizes else None)


def language(kind, head="AutoModel", **settings):
    sizes = dict.fromkeys(("input_ids", "attention_mask"), ("N", "T"))
    return partial(from_transformers, kind, padded_text, sizes, head, vocab_size=1000, **settings)


def translation(kind, **settings):
    def arguments(batch, length):
        return padded_text(batch, length) | {"decoder_input_ids": tokens(batch, length - 4)}

    sizes = {"input_ids": ("N", "S"), "attention_mask": ("N", "S"), "decoder_input_ids": ("N", "T")}
    return partial(from_transformers, kind, arguments, sizes, vocab_size=1000, **settings)


def pictures(kind, head="AutoModel", side=64, **settings):
    def arguments(batch, _):
        return {"pixel_values": noise(batch, 3, side, side)}

    return partial(
        from_transformers, kind, arguments, {"pixel_values": ("N", 3, side, side)}, head, **settings
    )


def built_in(name):
    import torch

    torch.manual_seed(0)
    if name == "gru":
        module = torch.nn.GRU(8, 16, num_layers=2, batch_first=True).eval()
        return Case(
            name, module, {"input": noise(2, 9, 8)}, {"input": ("N", "T", 8)}, {"input": noise(1, 4, 8)}
        )
    module = torch.nn.Transformer(32, 4, 1, 1, 64, batch_first=True).eval()
    example, second = ({"src": noise(n, 7 + n, 32), "tgt": noise(n, 4 + n, 32)} for n in (2, 1))
    return Case(name, module, example, {"src": ("N", "S", 32), "tgt": ("N", "T", 32)}, second)


CAUSAL = "AutoModelForCausalLM"
ARCHITECTURES = {
    "gru": partial(built_in, "gru"),
    "transformer": partial(built_in, "transformer"),
    "regnet_y_400mf": partial(vision, "regnet_y_400mf", 64),
    "squeezenet1_1": partial(vision, "squeezenet1_1", 64),
    "deeplabv3": partial(vision, "deeplabv3_mobilenet_v3_large", 64, weights_backbone=None),
    "mobilevit": partial(from_timm, "mobilevit_xxs"),
    "edgenext": partial(from_timm, "edgenext_xx_small"),
    "nfnet": partial(from_timm, "test_nfnet"),
    "eva02": partial(from_timm, "eva02_tiny_patch14_224", 56, img_size=56, depth=2),
    "mixer": partial(from_timm, "gmlp_ti16_224", img_size=64),
    "efficientvit": partial(from_timm, "efficientvit_b0"),
    "llama": language("llama", CAUSAL, num_key_value_heads=2, **SMALL),
    "gemma2": language("gemma2", CAUSAL, num_key_value_heads=2, head_dim=8, sliding_window=4, **SMALL),
    "gpt_neox": language("gpt_neox", CAUSAL, **SMALL),
    "bloom": language("bloom", CAUSAL, hidden_size=32, n_layer=2, n_head=4),
    "deberta": language(
        "deberta-v2", relative_attention=True, position_buckets=8, pos_att_type="p2c|c2p", **SMALL
    ),
    "mpnet": language("mpnet", **SMALL),
    "t5": translation("t5", d_model=32, d_kv=8, d_ff=64, num_layers=1, num_heads=4),
    "bart": translation("bart", **SEQ2SEQ),
    "segformer": pictures("segformer", "AutoModelForSemanticSegmentation", depths=[1, 1, 1, 1]),
    "beit": pictures("beit", image_size=64, use_relative_position_bias=True, **SMALL),
    "yolos": pictures("yolos", "AutoModelForObjectDetection", image_size=[96, 96], **SMALL),
}
