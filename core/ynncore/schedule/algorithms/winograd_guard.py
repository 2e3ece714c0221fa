"""What keeps Winograd's rounding errors inside each result's own window.

The transforms mix all the pixels of a tile, so every result carries an error of about 1e-6 of the tile's
largest terms. That is harmless where the result's own terms are of a like size. The weights are judged for
this once, when the algorithm is chosen, and the pixels tile by tile as the kernel runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ynncore.ir import build
from ynncore.ir.expr import Expr
from ynncore.ir.types import Data, DType

_LEAST_SHARE = 1 / 32
"""A pixel is significant if it has this share of the largest magnitude in its tile."""
_LEAST_PIXELS = 3
"""The significant pixels that a window needs. One or two might meet weights that happen to be tiny."""
_LARGEST_MAGNITUDE = 1e22
_LEAST_CHANNEL_SCALE = 1e-12
"""With these two limits, no input is above 1e34, so the transforms cannot overflow."""

_MOST_ZEROS = 0.1
"""The share of one filter's weights that may be zero."""
_NEGLIGIBLE, _MOST_NEGLIGIBLE = 0.01, 0.25
"""A weight's size beside the mean of its like, and the share of all weights that may be smaller."""
_GAP = 1e-3
"""A filter's tap, or its kernel for one channel, is as good as missing below this share of its like."""
_SAMPLES = 16


def is_uneven(magnitudes: Sequence[Sequence[Expr]], rows: Sequence[Expr], columns: Sequence[Expr]) -> Expr:
    """Whether some window is far smaller than its tile, or the tile is huge or not finite.

    `magnitudes` has one for each pixel of the tile. `rows` and `columns` say which windows lie in the
    picture. A tile of zeros is even.
    """
    pixels = [pixel for row in magnitudes for pixel in row]
    largest = reduce(build.maximum, pixels)
    least = largest * _LEAST_SHARE
    significant = [[build.cast(pixel >= least, DType.I32) for pixel in row] for row in magnitudes]
    in_rows = [_sums_of_three(row) for row in significant]
    is_even = largest < _LARGEST_MAGNITUDE  # false for NaN too
    for has_column, column in zip(columns, zip(*in_rows, strict=True), strict=True):
        for has_row, count in zip(rows, _sums_of_three(column), strict=True):
            is_even = is_even & ((count >= _LEAST_PIXELS) | ~(has_row & has_column))
    return ~is_even


def _sums_of_three(values: Sequence[Expr]) -> list[Expr]:
    return [values[start] + values[start + 1] + values[start + 2] for start in range(len(values) - 2)]


def channel_scales(filters: Data) -> Data:
    """How much each input channel counts towards a pixel's magnitude. `filters` is [3, 3, in, out].

    A channel counts as much as the filters make of it, with every filter brought to the same size first.
    """
    kernels = np.abs(filters.reshape(9, *filters.shape[2:])).sum(0)
    scales = np.maximum(_relative(kernels, (0,)).mean(1), _LEAST_CHANNEL_SCALE)
    return np.asarray(scales * max(kernels.max(), 1), np.float32)


def are_dense(filters: Data) -> bool:
    """Whether each result depends on all of its window, so that the pixels' magnitudes tell its size.

    Masks, stencils and pruned filters do not. Filters of one sign are left out too: they count or average,
    and are expected to do so exactly. `filters` is [3, 3, in, out].
    """
    sample = filters[..., :: max(filters.shape[-1] // _SAMPLES, 1)].astype(np.float64)
    sample = sample[..., sample.any((0, 1, 2))]
    sample = sample[:, :, sample.any((0, 1, 3))]
    if sample.size == 0:
        return False
    has_both_signs = (sample.min((0, 1, 2)) < 0) & (sample.max((0, 1, 2)) > 0)
    sizes = _relative(_relative(np.abs(sample), (0, 1, 2)), (0, 1, 3))
    if has_both_signs.mean() <= 0.5 or (sizes < _NEGLIGIBLE).mean() > _MOST_NEGLIGIBLE:
        return False
    return _has_no_gaps(np.abs(filters.reshape(9, *filters.shape[2:])))


def _has_no_gaps(sizes: Data) -> bool:
    """Whether every filter uses every tap and channel. Wholly unused filters and channels do not count.

    `sizes` is [tap, in, out]. Trained networks have a few filters and channels that have all but died, so
    kernels are compared with medians, which those do not move.
    """
    kernels = sizes.sum(0)
    has_channel, has_filter = kernels.any(1), kernels.any(0)
    taps, kernels = sizes.sum(1)[:, has_filter], kernels[has_channel][:, has_filter].astype(np.float64)
    present = (
        has_channel.sum() * len(sizes) if sizes.all() else np.count_nonzero(sizes, (0, 1))[has_filter].min()
    )
    if not kernels.all() or present < (1 - _MOST_ZEROS) * has_channel.sum() * len(sizes):
        return False
    for _ in ("filters", "channels"):
        kernels = (kernels / np.median(kernels[:: max(len(kernels) // _SAMPLES, 1)], 0)).T
    return bool(kernels.min() > _GAP and _relative(taps, (0,)).min() > _GAP)


def _relative(sizes: Data, axes: tuple[int, ...]) -> Data:
    """Each size over the mean along `axes`, or 0 where that is 0."""
    means = sizes.mean(axes, keepdims=True)
    return np.asarray(sizes / np.where(means > 0, means, 1))
