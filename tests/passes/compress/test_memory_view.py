from xml.etree import ElementTree

from tests.passes.compress.layers import Layers, graph
from ynncore.runtime.memory.plan import Block, plan_memory
from ynnviz.views.schedule.memory import draw_memory


def words(picture):
    return " ".join(ElementTree.fromstring(picture.svg).itertext())


def test_blocks_are_named_and_the_peak_is_explained():
    g = graph(y=Layers().stem(Layers().input())).engine
    blocks = [
        Block("<b>&", 4096, 0, 1, g.nodes[1:], views=("flat",)),
        Block("tiny", 4, 1, 2),
        Block("again", 4096, 1, 2, in_place_of=(0,)),
    ]
    picture = draw_memory(plan_memory(blocks, ["first", 'q"', "last"]), g)
    text = words(picture)
    assert all(
        part in text for part in ("<b>& (4 KiB)", "tiny (4 B)", "without a copy as flat", "overwrites")
    )
    assert "The peak is 4 KiB, while 'q\"' runs" in text and 'data-nodes="1"' in picture.svg


def test_long_and_empty_plans_draw():
    blocks = [Block(f"b{i}", 64, i, 2000) for i in range(2000)]
    picture = draw_memory(plan_memory(blocks, ["kernel"] * 2001))
    assert (
        "and 1,992 more" in words(picture) and float(ElementTree.fromstring(picture.svg).get("height")) < 5200
    )
    assert "empty" in words(draw_memory(plan_memory([], ["only"])))
