"""The course's notebooks, and what each needs of this machine."""

import re
from importlib.util import find_spec
from pathlib import Path

import nbformat

import ynnviz as yv
from ynnviz.zoo.hub import download

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def code_of(path):
    return "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")


def missing_for(path):
    """What keeps the lesson from running here, or None. It downloads what the lesson will load."""
    code = code_of(path)
    if "import torch" in code and not (find_spec("torch") and find_spec("onnxscript")):
        return "PyTorch is not installed"
    try:
        for name in ("mobilenet_v2", "resnet18"):
            if f"zoo.{name}(" in code and "pretrained=True" in code:
                getattr(yv.zoo, name)(pretrained=True)
                yv.zoo.imagenet_classes()
        if "zoo.llama(" in code:
            for file in ("config.json", "tokenizer.json", "model.safetensors"):
                download(re.search(r'name = "(.*)"', code)[1], file)
    except yv.FormatError as error:
        return str(error)
    return None
