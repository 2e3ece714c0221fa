"""What work costs on a CPU, in cycles. The figures rank choices; they do not predict times closely."""

from __future__ import annotations

from ynncore.ir.expr import Op
from ynncore.target.cpu import Target

CYCLE_NS = 0.27
PIPES = 2
"""Vector multiply-adds, and vector loads, that start in one cycle."""
LATENCY = 4
KERNEL_START = 1500
"""Starting a kernel and waiting for its last tile, with other threads at work."""
LAST_LEVEL_BYTES = 16 << 20
LINE_BYTES = 64
STREAMED_BYTES = 8 << 20
"""From this size, a result that is streamed bypasses the cache."""

_OPERATIONS = {Op.DIV: 6, Op.SQRT: 8, Op.EXP: 12, Op.SIGMOID: 18, Op.TANH: 22, Op.ERF: 22, Op.POW: 50}
_OPERATIONS |= dict.fromkeys((Op.EXPM1, Op.LOG, Op.LOG1P, Op.CBRT, Op.SIN, Op.COS, Op.TAN, Op.ATAN2), 25)
_OPERATIONS |= dict.fromkeys((Op.FLOORDIV, Op.MOD, Op.REM), 20)


def gains_from_streaming(target: Target) -> bool:
    """Stores that bypass the cache spare it a read, but one core of some CPUs issues them slowly."""
    return target.cpu.startswith("znver") and target.vector_bytes >= 32


def instructions(op: Op) -> int:
    return _OPERATIONS.get(op, 1)


def cycles_per_byte(footprint: float, target: Target) -> float:
    """What moving a byte adds to the arithmetic, when `footprint` bytes pass before it is used again."""
    levels = ((target.l1_bytes * 0.7, 0.0), (target.l2_bytes * 0.6, 0.6), (LAST_LEVEL_BYTES, 2.5))
    return next((cycles for size, cycles in levels if footprint <= size), 10.0) / LINE_BYTES
