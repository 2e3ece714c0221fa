"""A name for what a graph computes, which is the same in every process."""

from __future__ import annotations

import hashlib
import pickle
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.spill import LEAST_BYTES, release_spilled

_FIXED_CODE = {"ynncore", "numpy", "ml_dtypes", "builtins", "functools"}
"""The packages whose classes and functions a name stands for. Any other may be edited, and keep its name."""
_RELEASED_EVERY = 16 << 20


class _Hasher(pickle.Pickler):
    """Pickles into a hash. Nothing is ever unpickled."""

    def __init__(self) -> None:
        self.digest, self._unreleased = hashlib.sha256(), 0
        super().__init__(self, pickle.HIGHEST_PROTOCOL)

    def write(self, contents: Any, /) -> None:
        self.digest.update(contents)

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, np.ndarray):
            return tuple, ((str(part.dtype), part.shape, *self._contents(part)),)
        is_code = isinstance(part, type | FunctionType | BuiltinFunctionType)
        if is_code and str(part.__module__).partition(".")[0] not in _FIXED_CODE:
            raise pickle.PicklingError(part)
        return NotImplemented

    def _contents(self, array: Any) -> tuple[list[int], bytes]:
        """The axes in the order of memory, and a hash of the elements in that order."""
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis] * (array.size > LEAST_BYTES))
        digest = hashlib.sha256(np.ascontiguousarray(array.transpose(order)).reshape(-1).view(np.uint8).data)
        self._unreleased += array.nbytes
        if self._unreleased > _RELEASED_EVERY:
            self._unreleased = 0
            release_spilled()
        return order, digest.digest()


def fingerprint(graph: Graph) -> str | None:
    """Differs wherever operators, types, names or weights do. None if the graph holds a user's own code.

    >>> a, b, c = (yv.Graph(y=yv.input("x", 2) * np.float32([1, w])).engine for w in (2, 2, 3))
    >>> fingerprint(a) == fingerprint(b) != fingerprint(c)
    True
    """
    places = {value: place for place, value in enumerate(graph.values)}
    description = (
        [(value.type, value.name, value.data, value.default) for value in graph.values],
        [(n.operator, n.name, [places[x] for x in (*n.inputs, *n.outputs)]) for n in graph.nodes],
        [[(name, places[x]) for name, x in ports.items()] for ports in (graph.inputs, graph.outputs)],
    )
    hasher = _Hasher()
    try:
        hasher.dump(description)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return None
    finally:
        release_spilled()
    return hasher.digest.hexdigest()
