"""Layer norms together with the sums that come before them."""

from __future__ import annotations

from functools import reduce

from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Broadcast
from ynncore.ops.movement.shaping import slice_axis
from ynncore.ops.pointwise.activations import Rsqrt, Square
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.quantized.dynamic import DequantizeLinear
from ynncore.ops.statistics.normalization import LayerNorm, RmsNorm
from ynncore.ops.statistics.reductions import Mean
from ynnviz.formats.onnx.call import NodeArguments
from ynnviz.formats.onnx.contrib.table import contributed


def _sum(*terms: Value | None) -> Value:
    """In the arithmetic type, so that a narrow float is rounded once."""
    return reduce(Math(Op.ADD), (converted(x, x.dtype.arithmetic) for x in terms if x is not None))


def _inverse_rms(x: Value, axes: tuple[int, ...], epsilon: float) -> Value:
    return Rsqrt()(Math(Op.ADD)(Mean(axes, True)(Square()(x)), scalar(epsilon, x.dtype)))


@contributed("SimplifiedLayerNormalization", "X scale", domain="", axis=-1, epsilon=1e-5, stash_type=1)
def rms_norm(call: NodeArguments) -> list[Value]:
    (x, scale), epsilon = call.inputs, call.attribute("epsilon")
    axes = tuple(range(normalize_axis(call.attribute("axis"), x.rank) - x.rank, 0))
    return [converted(RmsNorm(axes, epsilon)(x, scale), scale.dtype), _inverse_rms(_sum(x), axes, epsilon)]


@contributed("SkipLayerNormalization", "input skip gamma beta? bias?", epsilon=1e-12)
@contributed("SkipSimplifiedLayerNormalization", "input skip gamma bias?", epsilon=1e-12)
def skip_norm(call: NodeArguments) -> list[Value]:
    """Gives the result, the mean, the inverse deviation, and the sum that was normalized."""
    total = _sum(*map(call.operand, ("input", "skip", "bias")))
    epsilon, dtype = call.attribute("epsilon"), call.x.dtype
    parameters = filter(None, map(call.operand, ("gamma", "beta")))
    if call.kind == "SkipLayerNormalization":
        y, mean = LayerNorm((-1,), epsilon)(total, *parameters), Mean((-1,), True)(total)
    else:
        y = RmsNorm((-1,), epsilon)(total, *parameters)
        mean = Broadcast((*total.shape[:-1], 1))(scalar(0, total.dtype))
    gain = _inverse_rms(Math(Op.SUB)(total, mean), (-1,), epsilon)
    return [converted(y, dtype), mean, gain, converted(total, dtype)]


@contributed(
    "EmbedLayerNormalization",
    "input_ids segment_ids? word position segment? gamma beta mask? position_ids?",
    epsilon=1e-12,
    mask_index_type=int,
)
@contributed(
    "QEmbedLayerNormalization",
    "input_ids segment_ids? word position segment? gamma beta mask? "
    "word_scale position_scale segment_scale? gamma_scale beta_scale "
    "word_zero position_zero segment_zero? gamma_zero beta_zero",
    epsilon=1e-12,
)
def embed_norm(call: NodeArguments) -> list[Value]:
    """Gives the normalized sum of the embeddings, each sequence's count of real tokens, and that sum."""
    ids = call.x
    require(ids.rank == 2, f"the ids {ids} must be [batch, sequence].")

    def real(name: str, rows: Value) -> Value:
        scale = call.operand(f"{name}_scale")
        return rows if scale is None else DequantizeLinear()(rows, scale, call.required(f"{name}_zero"))

    def embedded(name: str, indices: Value) -> Value:
        return real(name, Gather()(call.required(name), indices))

    words, segments, places = embedded("word", ids), call.operand("segment_ids"), call.operand("position_ids")
    if places is None:
        positions = real("position", slice_axis(call.required("position"), 0, 0, ids.shape[1]))
    else:
        positions = embedded("position", places)
    total = _sum(words, positions, segments and embedded("segment", segments))
    parameters = (real(name, call.required(name)) for name in ("gamma", "beta"))
    y = LayerNorm((-1,), call.attribute("epsilon"))(total, *parameters)
    if (mask := call.operand("mask")) is None:
        lengths = Broadcast(ids.shape[:1])(scalar(0, DType.I32))
    else:
        require(mask.rank == 2 and build.equal(mask.shape[0], ids.shape[0]), f"mask {mask} must fit {ids}.")
        lengths = Reduction(Op.ADD, (1,))(converted(Math(Op.EQ)(mask, scalar(1, mask.dtype)), DType.I32))
    return [converted(y, words.dtype), lengths, converted(total, words.dtype)]
