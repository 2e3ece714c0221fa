"""Running PyTorch's exporter quietly, on a module that is left as it was."""

from __future__ import annotations

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from typing import Any

import torch
from torch.export import _patches

from ynnviz.formats.pytorch.attention import ContiguousAttention, translate_attention
from ynnviz.formats.pytorch.bags import BAG_FUNCTIONS, translate_bags
from ynnviz.formats.pytorch.formulas import FORMULAS, exact_angles
from ynnviz.formats.pytorch.nesting import ForwardCall, named_results

ROOT = "ynnviz_root"
"""The exporter sees the user's module as a child of this name."""
_OPSET = 23
"""The first in which attention and RMS norm stay one operator each."""


class Flattened(torch.nn.Module):  # type: ignore[misc]
    """A module behind a `forward` that takes plain tensors and gives a dict of them."""

    def __init__(self, module: Any, call: ForwardCall, traced: Callable[[], None]) -> None:
        super().__init__()
        self.add_module(ROOT, module)
        self.call, self.names, self.traced = call, list(call.tensors()), traced
        self.training = False

    def forward(self, tensors: Sequence[Any]) -> dict[str, Any]:
        with ContiguousAttention():
            results = self.call.run(getattr(self, ROOT), dict(zip(self.names, tensors, strict=True)))
        if not torch.compiler.is_dynamo_compiling():
            self.traced()
        return named_results(results, self.names)


def export(source: Any, tensors: Sequence[Any] = (), free_axes: Sequence[Sequence[int]] = ()) -> Any:
    """The `ONNXProgram` of a `Flattened` module or of an exported program.

    The optimizer is off, since it would fold batch norms away and forget where its nodes came from.
    """
    dynamic = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free_axes]
    with quietly(), exact_angles(), _recurrent_layers_as_loops() if any(dynamic) else nullcontext():
        return torch.onnx.export(
            source,
            (list(tensors),) if tensors else (),
            dynamo=True,
            optimize=False,
            verbose=False,
            opset_version=_OPSET,
            dynamic_shapes=(dynamic,) if any(dynamic) else None,
            custom_translation_table={
                torch.ops.aten.scaled_dot_product_attention.default: translate_attention,
                **dict.fromkeys(BAG_FUNCTIONS, translate_bags),
                **FORMULAS,
            },
        )


@contextmanager
def _recurrent_layers_as_loops() -> Iterator[None]:
    """The exporter traces twice, and the second time would unroll an LSTM, which fixes its length."""

    def forget_kernels() -> None:
        for layer in (torch.ops.aten.lstm.input, torch.ops.aten.gru.input):
            layer._dispatch_cache.clear()

    forget_kernels()
    try:
        with (
            _patches.register_lstm_while_loop_decomposition(),
            _patches.register_gru_while_loop_decomposition(),
        ):
            yield
    finally:
        forget_kernels()


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """The module in evaluation mode. Afterwards it has its flags back, and loses what `forward` cached.

    The flags are set directly, since a module's own `train` may change its weights.
    """
    saved: list[tuple[dict[str, Any], Mapping[str, Any]]] = [
        (state, dict(state)) for part in module.modules() for state in (vars(part), part._buffers)
    ]
    try:
        for part in module.modules():
            part.training = False
        yield
    finally:
        for state, before in saved:
            state.clear()
            state.update(before)


@contextmanager
def quietly() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
