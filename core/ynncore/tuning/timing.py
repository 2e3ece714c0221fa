"""How long runtimes take, and whether their results agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ynncore.ir.types import Data, DType
from ynncore.runtime.profiling.times import Spread
from ynncore.runtime.runtime import Runtime
from ynncore.timer import time_in_turns

_TOLERANCES = {8: 1e-9, 4: 1e-4, 2: 2e-2, 1: 0.13}
"""By the bytes in a float, as a share of the largest output."""


def run_times(runtimes: Sequence[Runtime], each_ns: float) -> list[Spread]:
    """Each runtime is set up already, and gets about `each_ns`."""
    samples = time_in_turns([runtime.invoke for runtime in runtimes], each_ns)
    return [Spread.of(np.array(times)) for times in samples]


def difference(found: Mapping[str, Data], wanted: Mapping[str, Data]) -> tuple[float, bool]:
    """The largest difference as a share of its output's largest value, and whether rounding explains it.

    >>> difference({"y": np.float32([2, np.nan])}, {"y": np.float32([4, np.nan])})
    (0.5, False)
    """
    largest, agrees = 0.0, True
    for name, reference in wanted.items():
        dtype = DType.of(reference.dtype)
        ours, theirs = (
            np.asarray(array).astype(dtype.arithmetic.numpy) for array in (found[name], reference)
        )
        differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
        if differs.any():
            scale = float(np.abs(theirs[np.isfinite(theirs)].astype(np.float64)).max(initial=0)) or 1
            gaps = np.abs(ours[differs].astype(np.float64) - theirs[differs].astype(np.float64))
            share = float(np.where(np.isnan(gaps), np.inf, gaps).max()) / scale
            largest = max(largest, share)
            agrees = agrees and dtype.is_float and share <= _TOLERANCES[dtype.bytes]
    return largest, agrees
