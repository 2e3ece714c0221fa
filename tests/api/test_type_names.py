"""Names of element types, and conversions to the packed integers."""

import numpy as np
import pytest

import ynnviz as yv

TAKERS = {
    "astype": lambda code: yv.input("x", (2,)).astype(code),
    "input": lambda code: yv.input("x", (2,), dtype=code),
    "constant": lambda code: yv.constant([1], code),
    "iota": lambda code: yv.iota(2, code),
    "quantize": lambda code: yv.input("x", (2,)).quantize(1.0, dtype=code),
}


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("code", ["i2", "i4", "i8", "u2", "u4", "u8"])
def test_a_code_that_counts_bits_or_bytes_is_refused_with_both_spellings(taker, code):
    kind, count = {"i": "int", "u": "uint"}[code[0]], int(code[1])
    with pytest.raises(yv.DTypeError, match=f"'{kind}{8 * count}' or '{kind}{count}'"):
        TAKERS[taker](code)


@pytest.mark.parametrize("description", [np.dtype("i4"), "<i4", "int32", "i32"])
def test_other_spellings_keep_their_meaning(description):
    assert yv.constant([5.0, 100.0, 1000.0]).astype(description).numpy().tolist() == [5, 100, 1000]


@pytest.mark.parametrize("source", ["float32", "float16", "float64"])
def test_floats_saturate_to_packed_integers(engine, source):
    limits = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}
    numbers = np.array([-np.inf, -300, -9, -2.7, -0.5, 1.9, 3, 8, 16, 100, 1000, np.inf, np.nan], source)
    x = yv.input("x", numbers.shape, dtype=source)
    results = engine(yv.Graph({name: x.astype(name) for name in limits}).engine)({"x": numbers})
    for name, (low, high) in limits.items():
        expected = np.trunc(np.nan_to_num(numbers).clip(low, high))
        assert results[name].astype(np.int8).tolist() == expected.tolist()
