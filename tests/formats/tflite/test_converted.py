"""Graphs in the forms that TensorFlow's converter writes for pictures of any size."""

import numpy as np
import pytest

import ynnviz as yv
from tests.formats.onnx.models import noise
from tests.formats.tflite.writer import ModelWriter, run_litert


class Converter(ModelWriter):
    def apply(self, kind, *operands, rank=4, dtype=np.float32, **options):
        """An integer is a tensor. Anything else is a constant, and a list is of int32."""
        arrays = (np.array(x, np.int32) if isinstance(x, list) else x for x in operands)
        inputs = [x if isinstance(x, int) else self.constant(x) for x in arrays]
        self.operator(kind, inputs, [result := self.tensor((-1,) * rank, dtype)], **options)
        return result

    def integers(self, kind, *operands, rank=1, **options):
        return self.apply(kind, *operands, rank=rank, dtype=np.int32, **options)

    def sizes(self, x, begin, end=None):
        shape = self.integers("SHAPE", x, ShapeOptions={"outType": 2})
        options = {"StridedSliceOptions": {"shrinkAxisMask": int(end is None)}}
        return self.integers(
            "STRIDED_SLICE", shape, [begin], [end or begin + 1], [1], rank=bool(end), **options
        )

    def pack(self, *parts, rank=1):
        return self.integers("PACK", *parts, rank=rank, PackOptions={"valuesCount": len(parts)})

    def conv(self, x, stride=1, padding=0):
        options = {"padding": padding, "strideH": stride, "strideW": stride}
        return self.apply("CONV_2D", x, noise(4, 3, 3, 4) / 6, noise(4), Conv2DOptions=options)


def transposed_convolution(w, x):
    small = w.conv(w.conv(x, 2), 2)
    doubled = [w.integers("MUL", w.sizes(small, axis), np.int32(2), rank=0) for axis in (1, 2)]
    shape = w.pack(w.sizes(small, 0), *doubled, np.int32(4))
    options = {"padding": 0, "strideH": 2, "strideW": 2}
    return w.apply("TRANSPOSE_CONV", shape, noise(4, 3, 3, 4), small, TransposeConvOptions=options)


def skip_connection(w, x):
    small = w.conv(w.conv(w.conv(x, 2), 2), 2)
    large = w.apply(
        "RESIZE_BILINEAR", small, w.sizes(x, 1, 3), ResizeBilinearOptions={"halfPixelCenters": True}
    )
    return w.conv(w.apply("ADD", large, x))


def dilated_convolution(w, x):
    extra = w.integers("FLOOR_MOD", w.sizes(x, 1, 3), [2, 2])
    rows = {"rank": 2, "PackOptions": {"valuesCount": 2, "axis": 1}}
    pads = w.integers("PACK", [2, 2], w.integers("ADD", extra, [2, 2]), **rows)
    y = w.conv(w.apply("SPACE_TO_BATCH_ND", x, [2, 2], pads), padding=1)
    return w.apply("BATCH_TO_SPACE_ND", y, [2, 2], w.integers("PACK", [0, 0], extra, **rows))


def detection_head(w, x):
    levels = [w.conv(x, 2), w.conv(w.conv(x, 2), 2)]
    shape = w.pack(w.sizes(x, 0), np.int32(-1), np.int32(2))
    boxes = [w.apply("RESHAPE", level, shape, rank=3) for level in levels]
    joined = w.apply("CONCATENATION", *boxes, rank=3, ConcatenationOptions={"axis": 1})
    return w.apply("SOFTMAX", joined, rank=3, SoftmaxOptions={"beta": 1.0})


def crops(w, x):
    for _ in range(3):
        masks = {"beginMask": 9, "endMask": 9}
        x = w.conv(
            w.apply("STRIDED_SLICE", x, [0, 1, 0, 0], [0, -1, -1, 0], [1] * 4, StridedSliceOptions=masks)
        )
    return x


@pytest.mark.parametrize(
    "body", [transposed_convolution, skip_connection, dilated_convolution, detection_head, crops]
)
def test_one_compile_serves_every_size(body):
    writer = Converter()
    x = writer.input((-1, -1, -1, 4), name="x")
    writer.graph.tensors[x].shape = [1, 8, 8, 4]
    writer.graph.outputs.append(body(writer, x))
    runtime = yv.load(writer.bytes()).compile()
    for picture in (noise(1, 16, 8, 4), noise(2, 13, 19, 4)):
        (expected,) = run_litert(writer.bytes(), [picture], "builtin")
        (found,) = runtime.run(x=picture).values()
        np.testing.assert_allclose(found, expected, 0, 1e-4 * abs(expected).max(), strict=True)
