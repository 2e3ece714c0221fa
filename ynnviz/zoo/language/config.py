"""The settings of a Llama, from its config.json."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ynncore.errors import FormatError, UnsupportedError
from ynncore.ir.types import Data

_IMPLEMENTED: dict[str, tuple[object, ...]] = {
    "model_type": ("llama", "mistral", "qwen2"),
    "hidden_act": ("silu", "swish"),
    "partial_rotary_factor": (1,),
    "rope_interleaved": (False,),
    "use_sliding_window": (False,),
    "quantization_config": (),
    "attn_logit_softcapping": (),
    "final_logit_softcapping": (),
}
"""The values that these settings may have, besides none."""
_LARGEST = 2**31 - 1
_DEEPEST_HEAD = 1 << 16


@dataclass(frozen=True)
class Config:
    """`frequencies` has, for each pair of a head's channels, the angle that it turns by per position."""

    layers: int
    width: int
    hidden: int
    heads: int
    shared_heads: int
    depth: int
    vocabulary: int
    context: int
    epsilon: float
    is_tied: bool
    frequencies: Data


def read_config(settings: Mapping[str, Any]) -> Config:
    for key, allowed in _IMPLEMENTED.items():
        if settings.get(key) is not None and settings[key] not in allowed:
            _refuse(key, settings[key], allowed)
    width, heads = _count(settings, "hidden_size"), _count(settings, "num_attention_heads")
    shared_heads = _count(settings, "num_key_value_heads", heads)
    depth = _count(settings, "head_dim", width // heads)
    if heads % shared_heads or depth % 2 or depth > _DEEPEST_HEAD:
        raise FormatError(
            f"config.json has {heads} attention heads on {shared_heads} key-value heads, with a head_dim of "
            f"{depth}. The first must be a multiple of the second, and the third even."
        )
    context = _count(settings, "max_position_embeddings", 2048)
    has_window = settings.get("sliding_window") is not None and "use_sliding_window" not in settings
    if has_window and _count(settings, "sliding_window") < context:
        _refuse("sliding_window", settings["sliding_window"], ())
    return Config(
        layers=_count(settings, "num_hidden_layers"),
        width=width,
        hidden=_count(settings, "intermediate_size"),
        heads=heads,
        shared_heads=shared_heads,
        depth=depth,
        vocabulary=_count(settings, "vocab_size"),
        context=context,
        epsilon=_positive(settings, "rms_norm_eps", 1e-6),
        is_tied=bool(settings.get("tie_word_embeddings")),
        frequencies=_frequencies(settings, depth),
    )


def _refuse(key: str, value: object, allowed: tuple[object, ...]) -> NoReturn:
    others = f" It implements: {', '.join(map(repr, allowed))}." if allowed else ""
    raise UnsupportedError(
        f"config.json sets {key} to {value!r:.80}, which yv.zoo.llama does not implement.{others} "
        "Export the model with its cache, and give that to yv.load."
    )


def _positive(settings: Mapping[str, Any], key: str, default: float | None = None) -> float:
    value = default if settings.get(key) is None else settings[key]
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e30:
        raise FormatError(f"config.json must set {key} to a positive number, not {value!r:.80}.")
    return value


def _count(settings: Mapping[str, Any], key: str, default: int | None = None) -> int:
    if not isinstance(value := _positive(settings, key, default), int) or value > _LARGEST:
        raise FormatError(f"config.json must set {key} to a whole number below 2³¹, not {value!r}.")
    return value


def _frequencies(settings: Mapping[str, Any], depth: int) -> Data:
    key = "rope_scaling" if settings.get("rope_scaling") else "rope_parameters"
    if not isinstance(given := settings.get(key) or {}, dict):
        _refuse(key, given, ())
    rope = {"rope_theta": settings.get("rope_theta"), **given}
    if rope.get("partial_rotary_factor") not in (None, 1):
        _refuse("partial_rotary_factor", rope["partial_rotary_factor"], (1,))
    frequencies: Data = _positive(rope, "rope_theta", 10_000.0) ** (-np.arange(0, depth, 2) / depth)
    match rope.get("rope_type", rope.get("type", "default")):
        case "default":
            pass
        case "linear":
            frequencies /= _positive(rope, "factor")
        case "llama3":  # Pairs that turn few times in the context of training are slowed, and no others.
            turns = frequencies * _positive(rope, "original_max_position_embeddings") / (2 * math.pi)
            few, many = _positive(rope, "low_freq_factor"), _positive(rope, "high_freq_factor")
            frequencies *= np.interp(turns, [few, many], [1 / _positive(rope, "factor"), 1])
        case kind:
            _refuse(f"the rope_type of {key}", kind, ("default", "linear", "llama3"))
    return frequencies.astype(np.float32)
