"""What the scheduler and the code generator know about a CPU."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Target:
    """A CPU, in LLVM's terms, and the data caches of one core."""

    triple: str
    cpu: str
    features: frozenset[str]
    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20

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

    def __str__(self) -> str:
        return f"{self.cpu} ({self.registers} registers of {self.vector_bytes * 8} bits)"


def host() -> Target:
    """This machine, or the narrower one that `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` describe."""
    return _describe(os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES"))


@cache
def _describe(cpu: str | None, features: str | None) -> Target:
    from llvmlite import binding

    if features is None:
        features = "" if cpu == "generic" else binding.get_host_cpu_features().flatten()
    enabled = frozenset(name[1:] for name in features.split(",") if name.startswith("+"))
    name = cpu or binding.get_host_cpu_name()
    if name.startswith("apple-m"):
        enabled |= {"dotprod"}  # LLVM may report no features on macOS
    return Target(binding.get_process_triple(), name, enabled, **_cache_sizes())


def _cache_sizes() -> dict[str, int]:
    """The sizes that Linux publishes. Elsewhere the defaults stand, which affects only speed."""
    sizes = {}
    for name, index in (("l1_bytes", 0), ("l2_bytes", 2)):
        try:
            text = Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size").read_text()
            sizes[name] = int(text.strip().removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    return sizes


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
