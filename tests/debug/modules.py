"""Planting faults in PyTorch modules. Each planter changes one layer in place, and gives its path."""

import torch
from torch import nn

ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.GELU, nn.SiLU, nn.Hardswish, nn.Tanh, nn.LeakyReLU)
_ACTIVATION_NAMES = ("GELUActivation", "NewGELUActivation", "SiLUActivation", "GELUTanh")


def settled(module, *example):
    """The module in evaluation mode, after its batch norms have seen data and its layer scales are opened."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            if parameter.ndim == 1 or "scale" in name or "gamma" in name:
                parameter += 0.1 * torch.randn_like(parameter)
        for part in module.modules():
            if isinstance(part, nn.modules.batchnorm._BatchNorm):
                part.momentum = 1.0
        module.train()(*example)
    return module.eval()


def layers_that_run(module, example):
    """By path, in the order of their first calls."""
    ran, hooks = {}, []
    for path, part in module.named_modules():
        hooks.append(part.register_forward_pre_hook(lambda part, _, path=path: ran.update({path: part})))
    with torch.no_grad():
        module(example)
    for hook in hooks:
        hook.remove()
    return {path: part for path, part in ran.items() if not list(part.children())}


def _pick(random, layers, fits):
    paths = [path for path, part in layers.items() if fits(part)]
    return paths[random.integers(len(paths))] if paths else None


def change_weights(module, layers, random):
    path = _pick(random, layers, lambda part: getattr(part, "weight", None) is not None)
    weights, kind = layers[path].weight.data, random.integers(3)
    noise = torch.tensor(random.normal(size=weights.shape), dtype=weights.dtype)
    weights.copy_([weights * 1.1, weights + 0.1 * weights.std() * noise, weights.flip(0)][kind])
    return path


def change_epsilon(module, layers, random):
    path = _pick(random, layers, lambda part: hasattr(part, "eps") or hasattr(part, "variance_epsilon"))
    if path is not None:
        attribute = "eps" if hasattr(layers[path], "eps") else "variance_epsilon"
        setattr(layers[path], attribute, 1e-2 if getattr(layers[path], attribute) > 1e-4 else 1e-3)
    return path


def change_padding(module, layers, random):
    path = _pick(random, layers, lambda part: isinstance(part, nn.Conv1d | nn.Conv2d) and any(part.padding))
    if path is not None:
        layers[path].padding_mode = ("replicate", "circular")[random.integers(2)]
    return path


def change_activation(module, layers, random):
    path = _pick(
        random, layers, lambda part: isinstance(part, ACTIVATIONS) or type(part).__name__ in _ACTIVATION_NAMES
    )
    if path is not None:
        others = [
            kind
            for kind in (nn.SiLU, nn.Tanh, nn.LeakyReLU, nn.Identity)
            if not isinstance(layers[path], kind)
        ]
        module.set_submodule(path, others[random.integers(len(others))]().eval())
    return path


def start_training(module, layers, random):
    def acts(part):
        return isinstance(part, nn.modules.batchnorm._BatchNorm) or (isinstance(part, nn.Dropout) and part.p)

    if (path := _pick(random, layers, acts)) is not None:
        layers[path].train()
    return path


PLANTERS = (change_weights, change_epsilon, change_padding, change_activation, start_training)
