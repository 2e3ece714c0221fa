"""Small graphs, and ways to read what was drawn of them."""

import base64
import gzip
import json
from itertools import combinations
from xml.etree import ElementTree

from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value
from ynncore.ir.expr import Op, Symbol
from ynncore.ir.types import DType
from ynncore.ops.pointwise.elementwise import Math
from ynncore.runtime.profiling.times import KernelTime, Profile, Spread, StageTime, TimeSlice

ODD_NAMES = ["a:0", "a::b", "x\\", 'q"', "<b>", "node", "", "dup", "dup"]
MARKUP_NAMES = ["</script>", "a&b", "&amp;", "$\\frac$", "=1+1", "\\N", "]]>", "名前"]


def source(shape=(Symbol("N"), 4), name="x"):  # noqa: B008
    return Value(TensorType(DType.F32, shape), name)


def chain(names):
    y = source()
    for name in names:
        y = Math(Op.NEG)(y, name=name)
    return Graph({"y": y})


def made_up_profile(graph):
    """Two nodes a kernel. Kernel k takes k + 1 ms on thread 0, and half of that on thread 1."""
    kernels, timeline, now = [], [], 0
    for index, first in enumerate(range(0, len(graph.nodes), 2)):
        nodes, ns = graph.nodes[first : first + 2], (index + 1) * 1_000_000
        time, name = Spread(ns, 0.9 * ns, 1.2 * ns), graph.node_names[nodes[0]]
        kernels.append(KernelTime(name, time, (StageTime(name, nodes, time, 10**7),), 4096))
        timeline += [TimeSlice(index, thread, 1, now, now + ns // (thread + 1)) for thread in (0, 1)]
        now += ns
    return Profile(graph, {"N": 3}, 2, 20, Spread(now, 0.9 * now, 1.2 * now), tuple(kernels), tuple(timeline))


def offline_state(page):
    state, packed = (
        page.partition(f'id="{name}">')[2].partition("</script>")[0] for name in ("state", "parts")
    )
    state = json.loads(state)
    state["overview"]["parts"] |= json.loads(gzip.decompress(base64.b64decode(packed)))
    return state


def groups(picture, role):
    return ElementTree.fromstring(picture.svg).findall(f".//{{*}}g[@class='yv-{role}']")


def texts(element):
    element = ElementTree.fromstring(element) if isinstance(element, str) else element
    return [text.text or "" for text in element.findall(".//{*}text")]


def assert_boxes_apart_and_inside(picture):
    root = ElementTree.fromstring(picture.svg)
    roles = ("node", "part", "run", "input", "output")
    rectangles = [group.find("{*}rect") for role in roles for group in groups(picture, role)]
    boxes = [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in rectangles]
    for x, y, width, height in boxes:
        assert 0 <= x <= float(root.get("width")) - width
        assert 0 <= y <= float(root.get("height")) - height
    for (x, y, w, h), (x2, y2, w2, h2) in combinations(boxes, 2):
        assert x + w <= x2 or x2 + w2 <= x or y + h <= y2 or y2 + h2 <= y
