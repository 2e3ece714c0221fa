"""Packed weights lie together in running order, and their memory is freed array by array."""

import sys
from itertools import pairwise

import numpy as np
import pytest

import ynnviz as yv
from ynncore.runtime.memory.allocation import HUGE_PAGE, address_of
from ynncore.runtime.memory.blocks import WeightsBlock
from ynncore.stages.weights import Packed


def test_packed_weights_follow_one_another_from_the_start_of_a_huge_page():
    random, y = np.random.default_rng(811), yv.input("x", (8, 384))
    for _ in range(4):
        y = y.dense(random.normal(size=(384, 384)).astype(np.float32), bias=False).relu()
    weights = yv.Graph(y=y).compile().engine.executable.weights
    packed = [data for array, data in weights.items() if isinstance(array, Packed)]
    assert len(packed) == 4
    assert address_of(packed[0]) % HUGE_PAGE == 0
    assert all(address_of(a) + a.nbytes == address_of(b) for a, b in pairwise(packed))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows freed pages as zeros")
def test_an_array_is_freed_with_its_last_view_and_its_neighbours_stay():
    sizes = [100_032, 300_032, 100_032]
    block = WeightsBlock(sizes)
    whole, arrays = block.vacant(sum(sizes)), []
    for size in sizes:
        arrays.append(block.vacant(size))
        arrays[-1][:] = 7
        block.keep(arrays[-1])
    block.trim()
    view = arrays.pop(1)[5:].view(np.int8)
    assert whole.all()
    del view
    assert np.count_nonzero(whole == 0) > 250_000
    assert all(array.all() for array in arrays)
