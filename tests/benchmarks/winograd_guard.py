"""How often Winograd's guard sends a tile of an ImageNet classifier to the direct path.

python -m tests.benchmarks.winograd_guard MODEL.onnx PICTURE...
"""

import sys

import numpy as np
from PIL import Image

import ynnviz as yv
from tests.schedule.redone_tiles import redone_tiles

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def main(model, *pictures):
    graph = yv.load(model)
    (name,) = graph.inputs
    for path in pictures:
        whole = np.asarray(Image.open(path).convert("RGB").resize((224, 224))) / 255
        bordered = np.pad(whole[50:-50], ((50, 50), (0, 0), (0, 0)))
        for label, pixels in (("as it is", whole), ("with black borders", bordered)):
            x = ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32)
            counts = redone_tiles(graph, {name: x})
            redone, tiles = np.sum(list(counts.values()), 0)
            print(f"{path}, {label}: {redone} of {tiles} tiles in {len(counts)} layers")


if __name__ == "__main__":
    main(*sys.argv[1:])
