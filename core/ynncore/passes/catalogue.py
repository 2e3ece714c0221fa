"""Every rule, and the well-known rewrites that are not rules here, with the reason."""

from __future__ import annotations

from ynncore.passes.functions import inline_function
from ynncore.passes.rule import Rule
from ynncore.passes.rules import (
    arithmetic,
    clamps,
    constants,
    converts,
    layout,
    padding,
    qdq,
    scatter,
    tables,
    taps,
    weights,
)

RULES: tuple[Rule, ...] = (
    inline_function,
    qdq.bind_dequantize,
    constants.fold_constants,
    layout.drop_copy,
    layout.merge_transposes,
    layout.merge_reshapes,
    layout.keep_reduced_axes,
    layout.restore_group_norm,
    layout.drop_broadcast,
    scatter.scatter_to_slice,
    converts.drop_convert,
    converts.merge_converts,
    arithmetic.cancel_negations,
    arithmetic.absorb_negation,
    arithmetic.drop_identity_operand,
    arithmetic.cancel_self,
    arithmetic.multiply_to_square,
    arithmetic.expand_small_power,
    arithmetic.divide_by_root,
    clamps.extremum_to_clamp,
    clamps.drop_useless_clamp,
    clamps.merge_clamps,
    padding.merge_zero_pad,
    taps.trim_filter,
    taps.split_filter,
    weights.fold_batch_norm,
    weights.fold_channel_constant,
    qdq.bind_quantize,
    qdq.drop_requantize,
    qdq.dequantize_later,
    qdq.multiply_blocks,
    qdq.multiply_integers,
    qdq.gather_integers,
    qdq.merge_clamp_into_quantize,
    qdq.merge_quantize_pair,
    qdq.quantize_operator,
    tables.tabulate_chain,
)
"""In the order in which they are tried on a node."""

_EPILOGUE = "Elementwise stages are inlined into the loop that finishes a sum."
_INLINED = "Elementwise stages are inlined into their readers."
_INDEXED = "Data movement is inlined as index arithmetic."

GIVEN_BY_CODE_GENERATION: tuple[tuple[str, str], ...] = (
    ("a clamp, bias or any elementwise operator after a convolution, dot, pool or reduction", _EPILOGUE),
    ("a binary operator after a reduction as its initial value", _EPILOGUE),
    ("a dot's dequantization, bias and convert in one step", _EPILOGUE),
    ("a clamp after add, subtract, multiply or divide", _INLINED),
    ("a·b + c, a - b·c, a·b·c, -(a·b) and exp(a - b) as one operator", _INLINED),
    ("a scalar scale or offset inside a unary operator or an iota", _INLINED),
    ("sum(x²) as one reduction, and sum(a·b) as a dot", _INLINED),
    ("a widening convert inside a reduction", _INLINED),
    ("a transpose absorbed by a matrix product, or moved past a reduction", _INDEXED),
    ("a broadcast moved later; a reshape as a transpose; a slice as a view", _INDEXED),
    ("weights packed ahead of time, and before a stencil", "Stages that read only constants are folded."),
    ("shapes folded, or taken from before a unary operator", "Shapes are expressions, and read no tensor."),
)
"""(rewrite, how the compiler has its effect)"""

LEFT_OUT: tuple[tuple[str, str], ...] = (
    ("x - x -> 0, for floats", "It is NaN where x is infinite or NaN."),
    ("x/x -> 1", "It is not 1 where x is 0, infinite or NaN."),
    ("x·0 -> 0", "It is NaN where x is infinite or NaN."),
    ("x + 0 -> x, for floats", "-0 + 0 is +0, so 1/(x + 0) would change from +∞ to -∞."),
    ("x·(1/y) -> x/y", "1/y is infinite for a subnormal y, where x/y may be finite."),
    ("x^0.5 -> √x", "At -∞ the power is +∞ and the root is NaN."),
    ("a zero pad merged into a pool", "Explicit zeros can win a maximum and count in a mean."),
    ("dequantize(quantize(x)) -> x", "Quantizing saturates infinities and turns NaN into 0."),
    ("fast erf and tanh", "They change results. approx_erf and approx_tanh are there to be asked for."),
)
"""(rewrite, why it would change results)"""
