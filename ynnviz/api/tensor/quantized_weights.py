"""`yv.quantize_weights`: real weights as a constant of narrow integers."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ynncore.errors import ArgumentError
from ynncore.ir.types import DType
from ynncore.ops.quantized.parameters import quantize_constant
from ynnviz.api.common.arguments import array, flag, integer, optional_integer, optional_name, reported
from ynnviz.api.tensor.tensor import Tensor

_WEIGHT_TYPES = {8: (DType.U8, DType.I8), 4: (DType.U4, DType.I4), 2: (DType.U2, DType.I2)}


@reported
def quantize_weights(
    weights: ArrayLike,
    bits: int = 8,
    *,
    axis: int | None = None,
    block: int | None = None,
    symmetric: bool = True,
    name: str | None = None,
) -> Tensor:
    """Real weights as a constant of 8-, 4- or 2-bit integers, for `Tensor.in_integers`.

    There is one scale per index on `axis`, by default the first, which holds a layer's outputs. With
    `block`, there is one per `block` cells along `axis`, by default the last, which holds its inputs.
    Symmetric weights are signed. Others are unsigned, with zero points, which suits 2 bits better.

    >>> w = yv.quantize_weights(np.ones((10, 64)), 4, block=32)
    >>> w.quantization.scale.shape
    (10, 2)
    """
    if integer(bits, "bits") not in _WEIGHT_TYPES:
        raise ArgumentError(f"bits must be 8, 4 or 2, not {bits!r}.")
    data = array(weights, "weights")
    usual_axis = 0 if block is None else -1
    axis = usual_axis if axis is None else integer(axis, "axis")
    block, symmetric = optional_integer(block, "block"), flag(symmetric, "symmetric")
    unsigned, signed = _WEIGHT_TYPES[bits]
    return Tensor(
        quantize_constant(
            data, signed if symmetric else unsigned, axis, block, symmetric, optional_name(name)
        )
    )
