"""Inputs for the published models."""

import numpy as np
from PIL import Image

PHOTOS = ("cat.bmp", "grace_hopper.bmp", "kitten_224.png", "person.bmp")
_PIXELS = {"resnet8": (1, 0), "vww": (1 / 255, 0), "face": (1 / 127.5, -1), "selfie": (1 / 255, 0)}


def samples_for(models, file, graph, count):
    """Random crops of the sample photographs, digits for MNIST, and smooth noise for keyword spotting."""
    random, ((name, value),) = np.random.default_rng(0), graph.engine.inputs.items()
    shape = [extent if isinstance(extent, int) else 1 for extent in value.shape]

    def sample(number):
        if "mnist" in file:
            return np.asarray(Image.open(models / f"samples/digit{number % 10}.png").convert("L")) / 255
        if "kws" in file:
            return np.asarray(Image.fromarray(random.normal(0, 1.5, (10, 8))).resize((40, 49), 2))
        photo = Image.open(models / "samples" / PHOTOS[number % len(PHOTOS)]).convert("RGB")
        box = np.tile(photo.size, 2) * (random.uniform(0, 0.2, 4) + np.array([0, 0, 0.8, 0.8]))
        factor, offset = _PIXELS[file.split("_")[0]]
        return np.asarray(photo.resize(shape[2:0:-1], 2, tuple(box))) * factor + offset

    return [{name: sample(number).reshape(shape).astype(np.float32)} for number in range(count)]
