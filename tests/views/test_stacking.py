import re
from xml.etree import ElementTree

import numpy as np
from PIL import Image

import ynnviz as yv


def test_a_page_saves_all_its_pictures_in_each_format(tmp_path):
    x = yv.input("x <&>", (1, 9, 9, 1))
    graph = yv.Graph(y=x.conv2d(1, 3, dilation=2, padding="valid"))
    why = graph.explain("y", (0, 2, 2, 0), {"x <&>": np.arange(81).reshape(x.shape)})
    for suffix in ("svg", "png", "pdf"):
        why.save(tmp_path / f"why.{suffix}")

    root = ElementTree.parse(tmp_path / "why.svg").getroot()
    assert {"Arithmetic", "Receptive field", "in 'x <&>'"} <= set(root.itertext())
    size = [2 * float(root.get(side)) for side in ("width", "height")]
    np.testing.assert_allclose(Image.open(tmp_path / "why.png").size, size, rtol=0.02)
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "why.pdf").read_bytes())) == len(why.draw().pictures)
