"""What the scheduler and the code generator know about a CPU."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ynncore.target.costs import LINE_BYTES, CostModel

_L1_DATA, _L2 = 0, 2
"""Linux's numbers for the caches."""
_QUICK_STREAMERS = ("znver",)
"""The CPU families on which streaming stores were measured to gain. No feature flag tells."""


@dataclass(frozen=True)
class Target:
    """A CPU in LLVM's terms, the data caches of one core, the cores to plan for, and what work costs there.

    `streams_quickly` says that one core issues stores that bypass the cache as fast as ordinary ones.
    """

    triple: str
    cpu: str
    features: frozenset[str]
    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20
    cores: int = 2
    streams_quickly: bool = False
    costs: CostModel = field(default_factory=CostModel, repr=False)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else 16

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    def has(self, x86_feature: str) -> bool:
        """Whether an x86 CPU has a feature that other architectures always have."""
        return not self.is_x86 or x86_feature in self.features

    def cycles_per_byte(self, footprint: float) -> float:
        """What moving a byte adds to the arithmetic, when `footprint` bytes pass before it is used again."""
        costs = self.costs
        if footprint <= costs.l1_usable_share * self.l1_bytes:
            return 0.0
        if footprint <= costs.l2_usable_share * self.l2_bytes:
            return costs.l2_line_cycles / LINE_BYTES
        if footprint <= costs.l3_usable_bytes:
            return costs.l3_line_cycles / LINE_BYTES
        return costs.memory_line_cycles / LINE_BYTES

    def __str__(self) -> str:
        return f"{self.cpu} ({self.registers} registers of {self.vector_bytes * 8} bits)"


def host() -> Target:
    """This machine, or the narrower one that `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` describe."""
    return _describe(os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES"), usable_cores())


@cache
def _describe(cpu: str | None, features: str | None, cores: int) -> Target:
    from llvmlite import binding

    if features is None:
        features = "" if cpu == "generic" else binding.get_host_cpu_features().flatten()
    enabled = frozenset(name[1:] for name in features.split(",") if name.startswith("+"))
    name = cpu or binding.get_host_cpu_name()
    if name.startswith("apple-m"):
        enabled |= {"dotprod"}  # LLVM may report no features on macOS
    target = Target(binding.get_process_triple(), name, enabled, cores=cores)
    return replace(
        target,
        l1_bytes=_cache_bytes(_L1_DATA) or target.l1_bytes,
        l2_bytes=_cache_bytes(_L2) or target.l2_bytes,
        streams_quickly=name.startswith(_QUICK_STREAMERS) and "avx2" in enabled,
    )


def _cache_bytes(index: int) -> int | None:
    """The size that Linux publishes. Elsewhere the default stands, which affects only speed."""
    try:
        text = Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size").read_text()
        return int(text.strip().removesuffix("K")) << 10
    except (OSError, ValueError):
        return None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
