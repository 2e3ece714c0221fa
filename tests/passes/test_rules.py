"""Each rule: graphs on which it fires, graphs on which it must not, and random values through both."""

import numpy as np
import pytest

import ynnviz as yv
from tests.passes.checking import (
    assert_accounted_for,
    assert_same_results,
    conv,
    given,
    graph_of,
    number,
    random_feeds,
    weights,
)
from tests.rule_reference import MANUAL, with_current_rules
from ynncore.graph.node import constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op, Symbol
from ynncore.ir.types import DType
from ynncore.ops.movement.densify import Densify
from ynncore.ops.movement.indexing import Copy, Gather
from ynncore.ops.movement.layout import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from ynncore.ops.movement.scatter import ScatterNd
from ynncore.ops.movement.shaping import ExpandDims, Squeeze
from ynncore.ops.movement.sources import Iota
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize
from ynncore.ops.quantized.dynamic import DequantizeLinear, QuantizeLinear
from ynncore.ops.quantized.parameters import quantize_constant
from ynncore.ops.quantized.rounding import Relabel
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.ops.spatial.pooling import MaxPool
from ynncore.ops.statistics.channel_norms import InstanceNorm
from ynncore.ops.statistics.normalization import BatchNorm, Softmax
from ynncore.ops.statistics.reductions import Mean
from ynncore.passes.catalogue import GIVEN_BY_CODE_GENERATION, LEFT_OUT, RULES
from ynncore.passes.driver import optimize
from ynncore.passes.duplicates import Duplicates

F16, BF16, F32, I8, U8, I16, I32 = (
    DType.of(n) for n in ("f16", "bf16", "f32", "int8", "uint8", "i16", "i32")
)
add, sub, mul, div, power = map(Math, (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.POW))
neg, exp, sqrt, sigmoid, least, most = map(Math, (Op.NEG, Op.EXP, Op.SQRT, Op.SIGMOID, Op.MIN, Op.MAX))
relu, real = Clamp(0), Dequantize()
N = Symbol("N")

x, z, row = given(4, 6), given(4, 6, name="z"), given(4, 1, name="row")
half, whole, short = given(4, 6, dtype=F16), given(4, 6, dtype=I32), given(4, 6, dtype=I16)
image, planes = given(N, 6, 6, 3), given(1, 4, 5, 5)
q, r = given(16, 16, dtype=I8, scale=0.05, zero=3), given(16, 16, dtype=I8, name="r", scale=0.02, zero=-7)
q_image = given(1, 6, 6, 3, dtype=I8, scale=0.05, zero=3)
raw = given(16, 16, dtype=U8)
COARSE, FINE, PER_ROW = Quantization(0.11, -5), Quantization(1 / 256, -128), Quantization([0.1] * 4, 0, 0)
quantize = Quantize(COARSE)
q_filter, q_matrix = (quantize_constant(weights(*shape).data) for shape in ((4, 3, 3, 3), (8, 16)))
rows = Clamp(0, 7)(given(3, dtype=I32, name="rows"))
wide, atrous = given(1, 8, 24, 128), Conv((1, 1), (5, 1), "same")
RING = ((0, 0), (1, 2), (2, 1), (0, 0))


def normed_in(groups):
    """A group norm as PyTorch exports it, before its last reshape."""
    return InstanceNorm()(Reshape((1, groups, -1))(planes), weights(groups), weights(groups))


def batch_norm(y, axis=-1, variance=None):
    scale, bias, mean, spread = (weights(y.shape[axis], seed=seed) for seed in range(1, 5))
    return BatchNorm(axis)(y, scale, bias, mean, variance or constant(spread.data**2 + 0.1), name="bn")


def in_blocks(block):
    scales = Clamp(0.01, 0.1)(Convert(F32)(given(16, 16 // block, dtype=I8, name="scales")))
    return DequantizeLinear(axis=1, block=block)(given(16, 16, dtype=I8, name="levels"), scales)


def also(value, reader):
    """`value` as an output, beside its reader."""
    return reader(value), value


def called(value):
    return yv.Graph(y=yv.Tensor(relu(z))).function("f")(yv.Tensor(value)).value


def onnx_real(levels):
    return DequantizeLinear()(levels, number(0.05), number(128, np.uint8))


def onnx_levels(value):
    return QuantizeLinear()(value, number(0.07), number(100, np.uint8))


def quantized_conv(value):
    return Quantized(conv(image).producer.operator, COARSE)(value, q_filter)


def pool(value):
    return MaxPool((2, 2), (1, 1), window=(2, 2))(value, name="p")


# rule -> [(outputs, the operators that remain)]
FIRES = {
    "inline_function": [(called(x), "relu")],
    "fold_constants": [
        (add(x, exp(Transpose((1, 0))(weights(6, 4)))), "add"),
        (Quantized(Dense(), COARSE)(q, Quantize(COARSE)(weights(64, 16))), "quantized_dense"),
        (add(x, Iota((6,), F32)()), "add"),
    ],
    "merge_common_subgraphs": [
        (sub(exp(mul(x, number(2))), mul(x, number(2))), "multiply exp subtract"),
        ((Dense()(x, weights(50, 6)), Dense()(x, weights(50, 6))), "dense"),
    ],
    "drop_copy": [
        (exp(Copy()(Reshape((4, -1))(Transpose((0, -1))(Concatenate(0)(x))))), "exp"),
        (exp(Slice((0, 0), (4, 6), (1, 1))(Pad(((0, 0), (0, 0)))(Broadcast((6,))(x)))), "exp"),
    ],
    "merge_transposes": [
        (Transpose((0, 2, 3, 1))(Transpose((0, 3, 1, 2))(image)), ""),
        (Transpose((1, 0, -1, 2))(Transpose((0, -1, 1, 2))(image)), "transpose"),
    ],
    "merge_reshapes": [
        (Reshape((-1, 9))(Reshape((N, -1))(image)), "reshape"),
        (Squeeze((0,))(ExpandDims((0,))(x)), ""),
    ],
    "keep_reduced_axes": [
        (ExpandDims((1,))(Reduction(Op.MAX, (-1,))(x)), "max"),
        (Reshape((N, 1, 1, 3))(Mean((1, 2))(image)), "mean"),
    ],
    "restore_group_norm": [(Reshape(planes.shape)(normed_in(2)), "group_norm")],
    "drop_broadcast": [(add(x, Broadcast((4, 6))(row)), "add")],
    "scatter_to_slice": [
        (ScatterNd()(x, constant(np.int64([2])), given(6, name="u")), "reshape update_slice")
    ],
    "drop_convert": [(exp(Convert(F32)(x)), "exp")],
    "merge_converts": [
        (Convert(F16)(Convert(F32)(half)), ""),
        (Convert(BF16)(Convert(F32)(half)), "convert"),
        (Convert(I8)(Convert(I32)(short)), "convert"),
        (Convert(I32)(Convert(F32)(short)), "convert"),
    ],
    "cancel_negations": [(neg(neg(x)), ""), (neg(neg(neg(whole))), "negate")],
    "absorb_negation": [
        (add(x, neg(z)), "subtract"),
        (add(neg(row), x), "subtract"),
        (sub(x, neg(z)), "add"),
        (mul(neg(x), neg(z)), "multiply"),
    ],
    "drop_identity_operand": [
        (div(power(mul(number([1] * 6), x), number(1)), number(1)), ""),
        (div(number(1), add(sub(x, number(0)), number(-0.0))), "divide"),
        (add(number(0, np.int32), whole), ""),
    ],
    "cancel_self": [(sub(whole, whole), "")],
    "multiply_to_square": [(mul(x, x), "square"), (mul(whole, whole), "square")],
    "expand_small_power": [
        (power(x, number(0)), ""),
        (power(x, number(2)), "square"),
        (power(x, number(3)), "square multiply"),
        (power(whole, number(4, np.int32)), "square square"),
        (power(x, number(-1)), "divide"),
    ],
    "divide_by_root": [(div(x, sqrt(row)), "rsqrt multiply")],
    "extremum_to_clamp": [
        (least(number(6), most(x, number(0))), "relu6"),
        (most(whole, number(-3, np.int32)), "clamp"),
    ],
    "drop_useless_clamp": [
        (relu(sigmoid(x)), "sigmoid"),
        (Clamp(-1, 300)(raw), ""),
        (relu(Clamp(0, 6)(x)), "relu6"),
    ],
    "merge_clamps": [
        (Clamp(-1, 2)(relu(x)), "clamp"),
        (Clamp(2, 3)(Clamp(-1, 1)(x)), "clamp"),
        (Clamp(-3, -2)(Clamp(-1, 1)(x)), "clamp"),
        (Clamp(0, 3)(Clamp(2, -1)(x)), "clamp"),
    ],
    "merge_zero_pad": [
        (conv(Pad(RING)(image)), "conv2d"),
        (conv(Pad(RING)(Pad(RING)(image), number(0)), padding="same"), "conv2d"),
        (
            conv(
                Pad(((0, 0), (0, 0), (1, 0), (0, 2)))(planes),
                weights(4, 1, 3, 3),
                groups=4,
                channels_first=True,
            ),
            "conv2d",
        ),
        (quantized_conv(Pad(RING, 3)(q_image)), "quantized_conv2d"),
        (quantized_conv(Quantized(Pad(RING), q_image.type.quantization)(q_image)), "quantized_conv2d"),
    ],
    "trim_filter": [
        (conv(given(N, 1, 6, 3), padding="same"), "conv2d"),
        (Conv((1, 2), (7, 6), "same")(image, weights(4, 3, 3, 3), weights(4)), "conv2d"),
        (Quantized(Conv((1, 1), (8, 1), "same"), COARSE)(q_image, q_filter), "quantized_conv2d"),
    ],
    "split_filter": [(atrous(wide, weights(64, 3, 1, 128)), "conv2d pad conv2d add conv2d pad add")],
    "fold_batch_norm": [
        (batch_norm(conv(image)), "conv2d"),
        (
            batch_norm(conv(planes, weights(6, 2, 3, 3), weights(6), groups=2, channels_first=True), 1),
            "conv2d",
        ),
        (batch_norm(Deconv((2, 2), (1, 1))(image, weights(5, 3, 3, 3))), "deconv2d"),
        (batch_norm(Deconv((2, 2), (1, 1), "valid", True, 2)(planes, weights(4, 3, 2, 2)), 1), "deconv2d"),
        (batch_norm(Dense()(x, weights(6, 6), weights(6))), "dense"),
        (batch_norm(Matmul()(x, weights(6, 6))), "matmul"),
    ],
    "fold_channel_constant": [
        (add(weights(4), mul(conv(image), weights(1, 1, 4))), "conv2d"),
        (sub(div(conv(image, weights(4, 3, 3, 3), weights(4)), number(3)), number(2)), "conv2d"),
        (mul(conv(planes, weights(3, 4, 3, 3), channels_first=True), weights(3, 1, 1)), "conv2d"),
        (add(Matmul()(x, given(6, 5, name="w")), weights(5)), "matmul"),
    ],
    "bind_dequantize": [
        (onnx_real(raw), "relabel dequantize"),
        (
            DequantizeLinear(axis=-1)(constant(q_matrix.data.T), constant(q_matrix.type.quantization.scale)),
            "dequantize",
        ),
    ],
    "bind_quantize": [
        (onnx_levels(relu(Softmax()(onnx_real(raw)))), "relabel quantized_softmax relabel"),
    ],
    "drop_requantize": [
        (Requantize(q.type.quantization)(q), ""),
        (Relabel(q.type.quantization)(Relabel(None)(q)), ""),
    ],
    "dequantize_later": [
        (Reshape((-1,))(real(q)), "reshape dequantize"),
        (Matmul()(real(q), Transpose((1, 0))(real(q_matrix))), "quantized_matmul"),
    ],
    "multiply_blocks": [(Dense()(in_blocks(8), real(q_matrix), weights(8)), "convert clamp block_dense")],
    "gather_integers": [(Gather()(real(q_matrix), rows), "clamp quantized_gather")],
    "multiply_integers": [
        (conv(real(q_image), real(q_filter), weights(4), padding="same"), "quantized_conv2d"),
        (Matmul()(real(q), real(r)), "quantized_matmul"),
    ],
    "merge_clamp_into_quantize": [
        (quantize(Clamp(-1, 2)(x)), "quantize"),
        (Quantize(COARSE, low=3, high=4)(Clamp(-1, 2)(x)), "quantize"),
    ],
    "merge_quantize_pair": [
        (Quantize(q.type.quantization)(real(q)), ""),
        (Quantize(q.type.quantization)(relu(real(q))), "requantize"),
        (quantize(real(q)), "requantize"),
    ],
    "quantize_operator": [
        (quantize(relu(conv(real(q_image), real(q_filter), weights(4)))), "quantized_conv2d"),
        (quantize(add(real(q), real(r))), "quantized_add"),
        (quantize(pool(real(q_image))), "quantized_max_pool"),
        (quantize(Concatenate(0)(real(q), real(r))), "quantized_concatenate"),
    ],
    "tabulate_chain": [
        (Quantized(sigmoid, FINE)(q), "lookup"),
        (Quantized(mul, COARSE)(q, Quantized(sigmoid, FINE)(q)), "lookup"),
        (quantize(exp(mul(real(q), number([[0.3]])))), "lookup"),
        (Convert(U8)(mul(sqrt(Convert(F32)(raw)), number(15))), "lookup"),
        (Quantized(sigmoid, FINE)(Quantized(add, COARSE)(q, r)), "quantized_add lookup"),
    ],
}

changed = weights(50, 6).data.copy()
changed[0, 1] += 1
shared_filter = weights(4, 3, 3, 3, name="w")

# rule -> [(outputs, words of the refusal; None where the pattern is simply absent)]
HOLDS = {
    "inline_function": [(Softmax()(x), "")],
    "fold_constants": [
        (Broadcast((500, 6))(weights(6)), "24 bytes of constants would grow to 12,000"),
        (add(weights(100, 1), weights(100)), "would grow"),
        (Dense()(x, Convert(F32)(weights(5, 6, dtype=np.float16))), "compact type"),
        (Dense()(x, Densify()(weights(5, 6))), "sparse code"),
        (real(q_matrix), "quantized form"),
        ((image, Broadcast((N, 1))(number(1))), "known only at reshape"),
        (add(image, Iota((3,), F32, N)()), "depends on a size"),
    ],
    "merge_common_subgraphs": [
        ((sub(x, z), sub(z, x)), None),
        ((mul(x, number(0.0)), mul(x, number(-0.0))), None),
        ((Dense()(x, weights(50, 6)), Dense()(x, constant(changed))), None),
    ],
    "drop_copy": [
        (Densify()(weights(5, 6)), None),
        (Transpose((0, 2, 1, 3))(image), None),
        (Slice((3, 0), (4, 6), (-1, 1))(x), None),
        (Pad(((1, -1), (0, 0)))(x), None),
    ],
    "merge_transposes": [(Transpose((1, 0))(Reshape((6, 4))(x)), None)],
    "merge_reshapes": [(Reshape((4, 6))(Transpose((1, 0))(x)), None)],
    "keep_reduced_axes": [
        (ExpandDims((0,))(Mean((1,))(x)), None),
        (also(Mean((1,))(x, name="m"), ExpandDims((1,))), "'m' is also an output"),
    ],
    "restore_group_norm": [
        (Reshape(planes.shape)(normed_in(5)), None),
        (Reshape((1, 4, 25))(normed_in(2)), None),
    ],
    "drop_broadcast": [(add(row, Broadcast((4, 6))(row)), None)],
    "scatter_to_slice": [(ScatterNd("add")(x, constant(np.int64([2])), given(6, name="u")), None)],
    "drop_convert": [(Convert(F16)(x), None), (Convert(I8)(q), None)],
    "merge_converts": [
        (Convert(F32)(Convert(F16)(x)), "f16 does not hold every f32"),
        (Convert(F16)(Convert(BF16)(half)), "bf16 does not hold every f16"),
        (Convert(I32)(Convert(F32)(whole)), "f32 does not hold every i32"),
        (Convert(I8)(Convert(F32)(short)), "saturates"),
    ],
    "cancel_negations": [(neg(exp(neg(x))), None)],
    "absorb_negation": [(sub(neg(x), z), None), (mul(neg(x), z), None)],
    "drop_identity_operand": [
        (div(number(1), add(x, number(0))), "turns -0 into +0"),
        (sub(number(0), x), None),
        (mul(row, number([1] * 6)), None),
        (mul(x, number([1, 1, 2, 1, 1, 1])), None),
        (mul(x, number(0)), None),
    ],
    "cancel_self": [(sub(x, x), "NaN"), (div(x, x), "x is 0"), (div(whole, whole), "x is 0")],
    "multiply_to_square": [(mul(x, z), None)],
    "expand_small_power": [
        (power(x, number(0.5)), "-infinity"),
        (power(half, number(3, np.float16)), "rounded to f16"),
        (power(x, number(2.5)), None),
        (power(row, number([2] * 6)), None),
    ],
    "divide_by_root": [
        (div(x, sqrt(z)), "no division would be saved"),
        (also(sqrt(row), lambda root: div(x, root)), "also an output"),
    ],
    "extremum_to_clamp": [(most(x, number(np.nan)), None), (most(x, weights(6)), None)],
    "drop_useless_clamp": [(Clamp(0, 0.5)(sigmoid(x)), None), (relu(Math(Op.ABS)(whole)), None)],
    "merge_clamps": [
        (
            also(relu(x, name="r"), Clamp(-1, 2)),
            "was not merged into relu 'r', because 'r' is also an output",
        ),
    ],
    "merge_zero_pad": [
        (pool(Pad(RING)(image)), "a pool counts explicit cells"),
        (conv(Pad(RING, 1)(image)), "fills with 1, not 0"),
        (conv(Pad(RING)(image, given(name="fill"))), "not a known number"),
        (conv(Pad(((1, 0), (0, 0), (0, 0), (0, 0)))(image)), "pads axis 0"),
        (conv(Pad(((0, 0), (-1, 0), (0, 0), (0, 0)))(image), padding="same"), "crops"),
        (Deconv((1, 1), (1, 1))(Pad(RING)(image), weights(4, 3, 3, 3)), "deconvolution"),
        (quantized_conv(Pad(RING)(q_image)), "fills with 0, not 3"),
        (quantized_conv(Quantized(Pad(RING), COARSE)(q_image)), "requantizes"),
        (also(Pad(RING)(image), conv), "also an output"),
    ],
    "trim_filter": [
        (conv(given(1, 2, 2, 3), padding="same"), ""),
        (conv(given(1, N, N, 3), padding="same"), ""),
        (conv(given(1, 1, 1, 3), given(4, 3, 3, 3, name="w"), padding="same"), ""),
        (conv(given(1, 1, 1, 3), number(np.full((4, 3, 3, 3), np.inf)), padding="same"), "infinite or NaN"),
    ],
    "split_filter": [
        (atrous(image, weights(4, 3, 1, 3)), ""),
        (atrous(Convert(F16)(wide), weights(64, 3, 1, 128, dtype=np.float16)), ""),
        (atrous(wide, number(np.full((64, 3, 1, 128), np.nan))), "infinite or NaN"),
    ],
    "fold_batch_norm": [
        (also(conv(image), batch_norm), "'c' is also an output"),
        ((batch_norm(y := conv(image)), exp(y, name="e")), "'c' is also read by exp 'e'"),
        (batch_norm(conv(image), 1), "normalizes axis 1"),
        (batch_norm(conv(image), variance=given(4, name="v")), "not constants"),
        (batch_norm(conv(image), variance=number([-1, 1, 1, 1])), "infinite or NaN"),
        (batch_norm(conv(image, real(q_filter))), "not a plain constant"),
        ((batch_norm(conv(image, shared_filter)), conv(exp(image), shared_filter)), "'w' is also read by"),
        (batch_norm(relu(conv(image))), None),
    ],
    "fold_channel_constant": [
        (mul(conv(image), weights(4, 1)), "varies along more than the channels"),
        (mul(conv(image), number(np.inf)), "infinite or NaN"),
        (div(conv(image), number(0)), "infinite or NaN"),
        (mul(conv(image), number(3e38)), "overflow"),
        (mul(conv(image), number(1e-44)), "underflow"),
        (mul(Dense()(half, weights(5, 6, dtype=np.float16)), number(3, np.float16)), "rounded to f16"),
        (div(number(2), conv(image)), None),
    ],
    "bind_dequantize": [
        (DequantizeLinear()(raw, given(name="scale")), "not a constant"),
        (DequantizeLinear()(raw, number(-1)), "must be a positive"),
    ],
    "bind_quantize": [
        (onnx_levels(exp(x)), None),
        (QuantizeLinear()(Softmax()(real(q)), given(name="scale")), "not a constant"),
    ],
    "drop_requantize": [(Requantize(q.type.quantization, low=0)(q), None), (Relabel(COARSE)(q), None)],
    "dequantize_later": [(Reshape((-1,))(real(q_matrix)), "per channel")],
    "multiply_blocks": [
        (Dense()(in_blocks(8), real(quantize_constant(weights(8, 16).data, I8, 1, 4))), "no blocks of 8")
    ],
    "gather_integers": [(Gather(1)(real(q_matrix), rows), None)],
    "multiply_integers": [(conv(image, real(q_filter)), "f32[N,6,6,3] is not a dequantized tensor")],
    "merge_clamp_into_quantize": [
        (also(relu(x), quantize), "also an output"),
        (Quantize(PER_ROW)(relu(x)), "per channel"),
    ],
    "merge_quantize_pair": [(real(quantize(x)), None)],
    "quantize_operator": [
        (also(Softmax()(real(q)), quantize), "also an output"),
        (quantize(add(real(q), given(16, name="f"))), "f32[16] is not a dequantized tensor"),
    ],
    "tabulate_chain": [
        (Quantized(div, COARSE)(q, r), None),
        (Quantized(div, COARSE)(q, weights(16)), None),
        (Quantized(Softmax(), FINE)(q), None),
        (Requantize(COARSE)(q), "cost less than a table read"),
        (also(exp(Convert(F32)(raw), name="e"), Convert(U8)), "'e' is also an output"),
    ],
}


def cases(table):
    return [
        pytest.param(name, *case, id=f"{name}-{index}")
        for name, listed in table.items()
        for index, case in enumerate(listed)
    ]


def check(outputs):
    history = optimize(graph_of(outputs))
    assert_accounted_for(history)
    for seed in range(4):
        feeds = random_feeds(history.authored, seed, specials=seed % 2)
        rounds = any(value.type.quantization for value in history.graph.values)
        assert_same_results(history.authored, history.graph, feeds, steps=int(rounds))
    return history


def test_every_rule_has_cases_of_both_kinds():
    assert FIRES.keys() == HOLDS.keys() == {rule.name for rule in (*RULES, Duplicates)}
    assert all("->" in rule.formula for rule in RULES)


@pytest.mark.parametrize(("name", "outputs", "remaining"), cases(FIRES))
def test_fires(name, outputs, remaining):
    history = check(outputs)
    assert name in [step.rule for step in history.steps]
    assert [node.operator.label for node in history.graph.nodes] == remaining.split()


@pytest.mark.parametrize(("name", "outputs", "words"), cases(HOLDS))
def test_must_not_fire(name, outputs, words):
    history = check(outputs)
    assert name not in [step.rule for step in history.steps]
    texts = [refusal.text for refusal in history.refusals if refusal.rule == name]
    assert any(words in text for text in texts) if words else not texts, texts


@pytest.mark.parametrize(("name", "outputs", "remaining"), cases(FIRES))
def test_without_fusion_no_operator_is_merged_or_removed(name, outputs, remaining):
    history = optimize(graph_of(outputs), fuse=False)
    assert_accounted_for(history)
    assert {fate.kind for fate in history.fates.values()} <= {"kept", "folded"}


def test_a_constant_that_fails_is_left_to_fail_at_run_time():
    history = optimize(graph_of(Gather()(weights(3), number([7], np.int64))))
    assert not history.steps
    assert "that fails" in history.refusals[0].text


def test_the_manual_lists_every_rule():
    manual = MANUAL.read_text(encoding="utf-8")
    assert manual == with_current_rules(manual), "run python -m tests.rule_reference"
    rows = [f"| {rewrite} | {reason} |" for rewrite, reason in GIVEN_BY_CODE_GENERATION + LEFT_OUT]
    assert [row for row in rows if row not in manual] == []
