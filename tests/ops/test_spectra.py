"""Fourier transforms, against NumPy's."""

import math

import numpy as np
import pytest

import ynnviz as yv
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value
from ynncore.ir.expr import Symbol
from ynncore.ir.traverse import resolve
from ynncore.ir.types import DType
from ynncore.ops.sequences.spectra import Dft, Stft
from ynncore.stages.node_work import node_flops


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def as_complex(x):
    return x[..., 0].astype(np.complex128) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def assert_close(actual, expected):
    np.testing.assert_allclose(as_complex(actual), expected, atol=2e-6 * abs(expected).max())


def transform_of(length):
    return Dft()(Value(TensorType(DType.F32, (2, length, 2)), "x"))


@pytest.mark.parametrize("length", [1, 97, 400, 131, 2 * 3 * 5 * 7 * 11])
def test_lengths_with_small_factors_and_without(run, length):
    x = normal(3, length, 2)
    assert_close(run(Dft(), x), np.fft.fft(as_complex(x)))


def test_one_compile_serves_every_length():
    runtime = yv.Graph.of(Graph({"y": transform_of(Symbol("T"))})).compile()
    for length in (1, 2, 33, 1000, 20_011):
        x = normal(2, length, 2)
        assert_close(runtime.run({"x": x})["y"], np.fft.fft(as_complex(x)))


@pytest.mark.parametrize("length", [45, 64])
def test_one_sided_transforms_along_another_axis(run, length):
    x, spectrum = normal(50, 3, 1), normal(26, 3, 2)
    assert_close(run(Dft(0, length, onesided=True), x), np.fft.rfft(x[..., 0], length, 0))
    assert_close(run(Dft(0, length, True, True), spectrum), np.fft.irfft(as_complex(spectrum), length, 0))


@pytest.mark.parametrize("length", [1 << 16, 65_537, Symbol("T")])
def test_the_work_is_n_log_n(length):
    count = length if isinstance(length, int) else 100_000
    flops = resolve(node_flops(transform_of(length).producer), {"T": count})
    assert flops < 2 * 500 * count * math.log2(count)


def test_frames_of_a_signal_of_any_length(run):
    x, window = normal(2, 700, 1), np.hanning(100).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 100, 1)[:, ::40]
    assert_close(run(Stft(100, 40), x, window, symbolic=(1,)), np.fft.rfft(frames * window))
