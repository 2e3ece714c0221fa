import random
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from PIL import Image

from tests.views.drawings import (
    MARKUP_NAMES,
    ODD_NAMES,
    assert_boxes_apart_and_inside,
    chain,
    groups,
    source,
    texts,
)
from ynncore.errors import ArgumentError, FormatError
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value, constant, scalar
from ynncore.graph.operator import Unknown
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op, Symbol
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.convolution import Conv
from ynncore.stages.families import family_of
from ynnviz.formats.load import load
from ynnviz.views import style
from ynnviz.views.graph.drawing import draw_graph
from ynnviz.views.graph.layout import lay_out


def convolution():
    x = source((1, Symbol("H"), 8, 3))
    return Graph({"y": Conv((2, 2), (1, 1), "same")(x, constant(np.ones((4, 3, 3, 3), "f")), name="stem")})


def tangle(size, seed):
    generator, values = random.Random(seed), [source()]
    for _ in range(size):
        other = generator.choice(values if generator.random() < 0.1 else values[-3:])
        values.append(Math(generator.choice([Op.ADD, Op.MUL, Op.SUB, Op.MAX]))(values[-1], other))
    return Graph({"y": values[-1]})


def test_a_node_shows_its_operator_name_attributes_constants_and_symbolic_type():
    graph = convolution()
    (box,) = groups(draw_graph(graph), "node")
    result = str(graph.outputs["y"].type)
    assert texts(box) == ["conv2d", "stem", "strides (2,2) · padding same", "with f32[4,3,3,3]", result]
    assert "H" in result


def test_a_constant_keeps_its_place_among_the_operands():
    x, one = source(), scalar(1, DType.F32)
    boxes = groups(draw_graph(Graph({"a": Math(Op.SUB)(x, one), "b": Math(Op.SUB)(one, x)})), "node")
    assert "with 1" in texts(boxes[0])
    assert "of 1, •" in texts(boxes[1])


def test_quantization_is_shown():
    x = Value(TensorType(DType.I8, (4,), Quantization(np.float32(0.5), np.int32(-3))), "x")
    assert "scale 0.5, zero -3" in texts(draw_graph(Graph({"y": x})).svg)


@pytest.mark.parametrize("names", [ODD_NAMES, MARKUP_NAMES])
def test_odd_names_stay_text(names, tmp_path):
    picture = draw_graph(chain(names))
    assert ["".join(texts(box)[1:-1]) for box in groups(picture, "node")] == names
    for suffix in ("dot", "html", "pdf"):
        picture.save(tmp_path / f"g.{suffix}")
    drawn = texts(pygraphviz.AGraph(tmp_path / "g.dot").draw(format="svg", prog="dot").decode())
    assert [text for text in drawn if text in names] == [name for name in names if name]
    assert (tmp_path / "g.html").read_text(encoding="utf-8").count("</script>") == 1


def test_control_characters_and_long_names_leave_valid_xml():
    first, second = groups(draw_graph(chain(["a\x00\n\ud800", "long" * 500])), "node")
    assert texts(first)[1] == "a\\x00\\n\\ud800"
    assert len(texts(second)[1]) == 44


def test_recolouring_reuses_the_layout():
    graph = chain("abc")
    draw_graph(graph, notes=dict.fromkeys(graph.nodes, "1 ms"))
    layouts = lay_out.cache_info().misses
    picture = draw_graph(graph, fills={graph.nodes[1]: "#123456"}, notes=dict.fromkeys(graph.nodes, "250 µs"))
    assert lay_out.cache_info().misses == layouts
    fills = {box.get("data-nodes"): box.find("{*}rect").get("fill") for box in groups(picture, "node")}
    assert fills == {"0": style.NEUTRAL, "1": "#123456", "2": style.NEUTRAL}
    with pytest.raises(ArgumentError, match="not a colour"):
        draw_graph(graph, fills={graph.nodes[0]: '"><b>'})


def test_a_composite_opens():
    graph = convolution()
    picture = draw_graph(graph, opened=graph.nodes)
    assert [texts(box)[0] for box in groups(picture, "part")] == ["pad", "stencil", "dot"]
    assert texts(*groups(picture, "frame")) == ["conv2d 'stem'"]
    assert len(groups(picture, "arrows")[0].findall("{*}path")) == 4
    parts = graph.nodes[0].signature.decomposition.nodes
    assert list(map(family_of, parts)) == ["data movement", "data movement", "weighted sum"]
    with pytest.raises(ArgumentError, match="cannot be opened"):
        draw_graph(graph, opened=parts)


def test_repeats_collapse_but_an_unknown_node_stays_marked():
    y = source()
    for block in range(300):
        y = Math(Op.ADD)(Math(Op.NEG)(y), y)
        y = Unknown("Mystery", (y.type,), "it has no definition")(y) if block == 100 else y
    picture = draw_graph(Graph({"y": y}))
    boxes = groups(picture, "node") + groups(picture, "run")
    assert [texts(box)[0] for box in groups(picture, "run")] == ["100 × more", "198 × more"]
    assert sorted(int(id_) for box in boxes for id_ in box.get("data-nodes").split()) == list(range(601))
    assert "unknown operator: cannot run" in texts(picture.svg)


def test_a_big_graph_without_repeats_is_grouped():
    picture = draw_graph(tangle(1500, 0))
    assert len(groups(picture, "node") + groups(picture, "run")) <= 60


def test_far_fan_out_is_drawn_as_stubs_and_a_tall_graph_in_columns():
    y = mask = source(name="mask")
    for _ in range(60):
        y = Math(Op.MUL)(y, mask)
    picture = draw_graph(Graph({"y": y}))
    assert texts(picture.svg).count("from mask") == 48
    assert int(ElementTree.fromstring(picture.svg).get("height")) < 1500
    assert_boxes_apart_and_inside(picture)


@pytest.mark.parametrize("seed", range(8))
def test_boxes_never_overlap(seed):
    assert_boxes_apart_and_inside(draw_graph(tangle(10 * seed, seed)))


def test_published_models_draw(models):
    for path in (*models.glob("*.onnx"), *models.glob("*.tflite")):
        graph = load(path)
        picture = draw_graph(graph)
        boxes = groups(picture, "node") + groups(picture, "run")
        assert sum(len(box.get("data-nodes").split()) for box in boxes) == len(graph.nodes), path.name
        assert_boxes_apart_and_inside(picture)


def test_saving(tmp_path):
    picture = draw_graph(convolution())
    for name in ("g.svg", "g.PNG", "g.pdf"):
        picture.save(tmp_path / name)
    root = ElementTree.parse(tmp_path / "g.svg").getroot()
    with Image.open(tmp_path / "g.PNG") as image:
        assert image.width == pytest.approx(2 * int(root.get("width")), abs=2)
        assert image.convert("L").getextrema()[0] < 60
    assert (tmp_path / "g.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(FormatError, match=r"\.svg \.png \.pdf \.html \.dot"):
        picture.save(tmp_path / "g.gif")
