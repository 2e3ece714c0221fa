"""Fourier transforms and mel filters. The windows, such as Hann's, load through their functions."""

from __future__ import annotations

from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.ir.expr import Dim
from ynncore.ops.movement.shaping import ExpandDims
from ynncore.ops.sequences.spectra import Dft, MelWeightMatrix, Stft
from ynnviz.formats.onnx.call import NodeArguments, converts
from ynnviz.formats.onnx.tensors import element_type


def _one_size(call: NodeArguments, name: str) -> Dim | None:
    """An operand that holds a single size, or None if it is omitted."""
    sizes = call.sizes(name)
    require(len(sizes) == (0 if call.operand(name) is None else 1), f"'{name}' must be a single number.")
    return sizes[0] if sizes else None


@converts("DFT")
def dft(call: NodeArguments) -> Value:
    (axis,) = call.integers("axis") or (-2,)
    inverse, onesided = bool(call.attribute("inverse")), bool(call.attribute("onesided"))
    return Dft(axis, _one_size(call, "dft_length"), inverse, onesided)(call.x)


@converts("STFT")
def stft(call: NodeArguments) -> Value:
    (step,), window, length = (
        call.integers("frame_step"),
        call.operand("window"),
        _one_size(call, "frame_length"),
    )
    signal = ExpandDims((2,))(call.x) if call.x.rank == 2 else call.x  # Real, as ONNX Runtime takes it.
    require(signal.rank == 3, f"the signal {call.x} must be [batch, time, 1 or 2 parts].")
    if length is None:
        length = window.shape[0] if window is not None and window.rank else call.x.shape[1]
    windows = [] if window is None else [window]
    return Stft(length, step, bool(call.attribute("onesided")))(signal, *windows)


@converts("MelWeightMatrix")
def mel_weight_matrix(call: NodeArguments) -> Value:
    (bands,), (length,) = call.sizes("num_mel_bins"), call.sizes("dft_length")
    return MelWeightMatrix(bands, length, element_type(call.attribute("output_datatype")))(*call.inputs[2:])
