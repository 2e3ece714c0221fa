"""Where a classifier's layers get their weights: from seeds, or from one of timm's checkpoints."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from ynncore.errors import ArgumentError, FormatError
from ynncore.ir.types import Data
from ynnviz.api.common.arguments import flag
from ynnviz.api.tensor.layers import Pads
from ynnviz.api.tensor.tensor import Tensor
from ynnviz.zoo.hub import download

Keys: TypeAlias = tuple[str, str]
"""What a checkpoint calls a convolution, and the batch normalization after it."""

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
"""Of ImageNet's red, green and blue, on a scale of 0 to 1."""


class Weights:
    """Seeded weights, with batch normalization taken as folded into the convolutions."""

    def __init__(self, even_pads: bool = False) -> None:
        self._even_pads = even_pads

    def _padding(self, kernel: int) -> Pads:
        return kernel // 2 if self._even_pads else "same"

    def prepare(self, image: Tensor) -> Tensor:
        return image

    def conv(self, x: Tensor, channels: int, kernel: int, stride: int, name: str, keys: Keys) -> Tensor:
        return x.conv2d(channels, kernel, stride=stride, padding=self._padding(kernel), name=name)

    def depthwise(self, x: Tensor, stride: int, name: str, keys: Keys) -> Tensor:
        return x.depthwise_conv2d(3, stride=stride, padding=self._padding(3), name=name)

    def dense(self, x: Tensor, classes: int, name: str, key: str) -> Tensor:
        return x.dense(classes, name=name)


class Checkpoint(Weights):
    """Trained weights. Each batch normalization is a node, for the optimizer to fold."""

    def __init__(self, tensors: Mapping[str, Data]) -> None:
        super().__init__(even_pads=True)
        self._tensors = tensors

    def prepare(self, image: Tensor) -> Tensor:
        return image.subtract(_MEAN, name="centre").multiply(1 / _DEVIATION, name="scaled")

    def conv(self, x: Tensor, channels: int, kernel: int, stride: int, name: str, keys: Keys) -> Tensor:
        filters = self._tensor(keys[0], "weight").transpose(0, 2, 3, 1)
        y = x.conv2d(filters, kernel, stride=stride, padding=self._padding(kernel), name=name)
        return self._normalized(y, name, keys[1])

    def depthwise(self, x: Tensor, stride: int, name: str, keys: Keys) -> Tensor:
        filters = self._tensor(keys[0], "weight").transpose(1, 2, 3, 0)
        y = x.depthwise_conv2d(filters, stride=stride, padding=self._padding(3), name=name)
        return self._normalized(y, name, keys[1])

    def dense(self, x: Tensor, classes: int, name: str, key: str) -> Tensor:
        return x.dense(self._tensor(key, "weight"), bias=self._tensor(key, "bias"), name=name)

    def _normalized(self, x: Tensor, name: str, key: str) -> Tensor:
        parts = (self._tensor(key, part) for part in ("weight", "bias", "running_mean", "running_var"))
        return x.batch_norm(*parts, name=f"{name}/norm")

    def _tensor(self, key: str, part: str) -> Data:
        if f"{key}.{part}" not in self._tensors:
            raise FormatError(f"the checkpoint has no tensor '{key}.{part}', so it is another network's.")
        return self._tensors[f"{key}.{part}"]


def chosen_weights(
    pretrained: bool, repository: str, width: float, classes: int, even_pads: bool = False
) -> Weights:
    if not flag(pretrained, "pretrained"):
        return Weights(even_pads)
    if (width, classes) != (1, 1000):
        raise ArgumentError(
            f"the pretrained weights are for width=1 and classes=1000, not {width!r} and {classes!r}."
        )
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = download(repository, "model.safetensors")
    try:
        return Checkpoint(load_file(path))
    except SafetensorError as error:
        raise FormatError(f"'{path}' is corrupt ({error}). Delete it, and it will download again.") from None
