"""GGUF's blocks, against ONNX's reference implementation."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import ynnviz as yv
from ynncore.ops.quantized.packed import FORMATS


@pytest.mark.parametrize("name", FORMATS)
def test_random_bytes(name):
    elements, size_bytes, _ = FORMATS[name]
    node = helper.make_node("DequantizePacked", ["x"], ["y"], format=f"gguf:{name}", shape=(3, 2 * elements))
    x = helper.make_tensor_value_info("x", TensorProto.UINT8, (6 * size_bytes,))
    model = helper.make_model(
        helper.make_graph([node], name, [x], [helper.make_empty_tensor_value_info("y")])
    )
    feeds = {"x": np.random.default_rng(0).integers(256, size=6 * size_bytes, dtype=np.uint8)}
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_array_equal(yv.load(model).compile().run(feeds)["y"], expected)
