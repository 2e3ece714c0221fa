"""PyTorch models for the benchmarks, each with its example. Published weights download on first use.

`MODELS[name]()` gives a `Case`. `case.export(folder)` keeps PyTorch's own ONNX export beside its inputs and
PyTorch's results, and `exported(folder, name)` reads them back without importing torch.
"""

import inspect
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np


@dataclass
class Case:
    """`example` has the arguments by name. `shapes` frees the sizes in which `second` differs from it."""

    name: str
    module: object
    example: dict
    shapes: dict = field(default_factory=dict)
    second: dict | None = None

    def expected(self, arguments):
        import torch

        from ynnviz.formats.pytorch.nesting import named_results

        with torch.no_grad():
            results = named_results(self.module(**arguments), arguments)
        return {name: tensor.numpy() for name, tensor in results.items()}

    def torch_export(self):
        """With the exporter's defaults, and the same sizes free."""
        import torch

        free = {name: {} if hasattr(given, "shape") else None for name, given in self.example.items()}
        for name, shape in self.shapes.items():
            free[name] = {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
        options = {"dynamic_shapes": free} if self.shapes else {}
        return torch.onnx.export(self.module, (), kwargs=self.example, dynamo=True, verbose=False, **options)

    def export(self, folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.torch_export().save(Path(folder) / f"{self.name}.onnx")
        expected = {f"expected_{i}": y for i, y in enumerate(self.expected(self.example).values())}
        np.savez(Path(folder) / f"{self.name}.npz", **feeds_of(self.example), **expected)


def exported(folder, name):
    """The file's path, its inputs by name, and PyTorch's results in order."""
    arrays = dict(np.load(Path(folder) / f"{name}.npz"))
    expected = [arrays.pop(key) for key in list(arrays) if key.startswith("expected_")]
    return Path(folder) / f"{name}.onnx", arrays, expected


def feeds_of(arguments):
    return {name: given.numpy() for name, given in arguments.items() if hasattr(given, "numpy")}


def noise(*shape):
    import torch

    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def tokens(*shape, vocabulary=1000):
    import torch

    return torch.randint(3, vocabulary, shape, generator=torch.Generator().manual_seed(sum(shape)))


def settled(module, *example, **named):
    """Random weights give dead activations while gains start at zero, and until batch norms see a batch."""
    import torch

    for parameter in module.parameters():
        if parameter.detach().abs().max() < 1e-4:
            torch.nn.init.normal_(parameter, std=0.1)
    norms = [part for part in module.modules() if isinstance(part, torch.nn.modules.batchnorm._BatchNorm)]
    module.eval()
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        with torch.no_grad():
            module(*example, **named)
    return module.eval()


def vision(name, side=224, **options):
    import torch
    import torchvision

    torch.manual_seed(0)
    module = settled(torchvision.models.get_model(name, weights=None, **options), noise(4, 3, side, side))
    (x,) = inspect.signature(module.forward).parameters
    return of_any_batch(name, module, x, 3, side, side)


def of_any_batch(name, module, x, *shape):
    return Case(name, module, {x: noise(1, *shape)}, {x: ("N", *shape)}, {x: noise(3, *shape)})


def pretrained(kind, repository, **options):
    import transformers

    return getattr(transformers, kind).from_pretrained(repository, **options).float().eval()


def padded_text(batch, length):
    mask = tokens(batch, length) > 0
    mask[-1, length - 5 :] = False
    return {"input_ids": tokens(batch, length), "attention_mask": mask.long()}


def text_encoder(name, repository):
    shapes = dict.fromkeys(("input_ids", "attention_mask"), ("N", "T"))
    return Case(name, pretrained("AutoModel", repository), padded_text(2, 32), shapes, padded_text(1, 19))


def dinov2():
    module = pretrained("AutoModel", "facebook/dinov2-small")
    return of_any_batch("dinov2", module, "pixel_values", 3, 224, 224)


def whisper_encoder():
    module = pretrained("AutoModel", "openai/whisper-tiny").encoder
    return of_any_batch("whisper_encoder", module, "input_features", 80, 3000)


def whisper_decoder():
    def arguments(batch, length):
        return {"input_ids": tokens(batch, length), "encoder_hidden_states": noise(batch, 1500, 384)}

    module = pretrained("AutoModel", "openai/whisper-tiny", use_cache=False).decoder
    shapes = {"input_ids": ("N", "T"), "encoder_hidden_states": ("N", 1500, 384)}
    return Case("whisper_decoder", module, arguments(2, 8), shapes, arguments(1, 13))


def wav2vec2():
    module = pretrained("AutoModelForCTC", "facebook/wav2vec2-base-960h")
    example, second = ({"input_values": noise(1, samples)} for samples in (16000, 9000))
    return Case("wav2vec2", module, example, {"input_values": (1, "T")}, second)


def distilgpt2():
    module = pretrained("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False)
    example, second = {"input_ids": tokens(2, 16)}, {"input_ids": tokens(1, 1)}
    return Case("distilgpt2", module, example, {"input_ids": ("N", "T")}, second)


def lstm():
    import torch

    torch.manual_seed(0)
    module = torch.nn.LSTM(64, 128, num_layers=2, bidirectional=True).eval()
    return Case(
        "lstm", module, {"input": noise(50, 2, 64)}, {"input": ("T", "N", 64)}, {"input": noise(17, 1, 64)}
    )


def group_norm_unet():
    """The residual blocks of a diffusion model's U-Net, at three resolutions."""
    import torch
    from torch import nn

    def half(inputs, outputs):
        return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.path = nn.Sequential(half(inputs, outputs), half(outputs, outputs))
            self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

        def forward(self, x):
            return self.path(x) + self.skip(x)

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.last = nn.Conv2d(3, 64, 3, padding=1), half(64, 3)
            self.down = nn.ModuleList([Block(64, 64), Block(64, 128)])
            self.middle = Block(128, 256)
            self.up = nn.ModuleList([Block(256 + 128, 128), Block(128 + 64, 64)])

        def forward(self, x):
            x, skips = self.first(x), []
            for block in self.down:
                skips.append(block(x))
                x = nn.functional.avg_pool2d(skips[-1], 2)
            x = self.middle(x)
            for block in self.up:
                x = block(torch.cat([nn.functional.interpolate(x, scale_factor=2), skips.pop()], 1))
            return self.last(x)

    torch.manual_seed(0)
    return Case("group_norm_unet", UNet().eval(), {"x": noise(1, 3, 64, 64)})


MODELS = {
    "resnet50": partial(vision, "resnet50"),
    "mobilenet_v3_small": partial(vision, "mobilenet_v3_small"),
    "efficientnet_b0": partial(vision, "efficientnet_b0"),
    "shufflenet_v2_x1_0": partial(vision, "shufflenet_v2_x1_0"),
    "convnext_tiny": partial(vision, "convnext_tiny"),
    "lraspp_mobilenet_v3_large": partial(vision, "lraspp_mobilenet_v3_large", 320, weights_backbone=None),
    "dinov2": dinov2,
    "distilbert": partial(text_encoder, "distilbert", "distilbert/distilbert-base-uncased"),
    "whisper_encoder": whisper_encoder,
    "wav2vec2": wav2vec2,
    "minilm": partial(text_encoder, "minilm", "sentence-transformers/all-MiniLM-L6-v2"),
    "swin_t": partial(vision, "swin_t"),
    "lstm": lstm,
    "distilgpt2": distilgpt2,
    "whisper_decoder": whisper_decoder,
    "densenet121": partial(vision, "densenet121"),
    "group_norm_unet": group_norm_unet,
    "regnet_y_800mf": partial(vision, "regnet_y_800mf"),
    "googlenet": partial(vision, "googlenet", aux_logits=False, init_weights=True),
    "resnext50_32x4d": partial(vision, "resnext50_32x4d"),
    "mnasnet1_0": partial(vision, "mnasnet1_0"),
    "vit_b_32": partial(vision, "vit_b_32"),
    "mpnet": partial(text_encoder, "mpnet", "sentence-transformers/all-mpnet-base-v2"),
}
