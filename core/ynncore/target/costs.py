"""What work costs on a CPU. The figures rank the scheduler's choices; they do not predict times closely."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.ir.expr import Op

LINE_BYTES = 64
STREAMED_BYTES = 8 << 20
"""From this size, a result that is streamed bypasses the cache."""

_ROOTS_AND_ANGLES = (Op.EXPM1, Op.LOG, Op.LOG1P, Op.CBRT, Op.SIN, Op.COS, Op.TAN, Op.ATAN2)


@dataclass(frozen=True)
class CostModel:
    """Every figure that the automatic scheduler weighs. A name ends in its unit.

    A *slot* is one turn of one of the `pipes`: an instruction or a load. A *share* is a fraction of a
    whole, and a *factor* multiplies a time.
    """

    # The core.
    cycle_ns: float = 0.22
    pipes: int = 2
    """Vector multiply-adds, and vector loads, that start in one cycle."""
    latency_cycles: int = 4
    """From one step of a sum to the next."""
    kernel_start_cycles: int = 1500
    """Starting a kernel and waiting for its last tile, with other threads at work."""

    # Arithmetic that takes more than one slot a vector.
    divide_slots: int = 6
    sqrt_slots: int = 8
    exp_slots: int = 12
    sigmoid_slots: int = 18
    integer_divide_slots: int = 20
    tanh_slots: int = 22
    log_slots: int = 25
    power_slots: int = 50
    permuted_table_slots: int = 5
    shuffled_table_slots: int = 32
    """Looking a vector of bytes up in a table."""
    scalar_step_slots: int = 6
    """The loop around one result that is computed without vectors."""
    join_lanes_slots: int = 26
    """Combining a vector's lanes into one number."""

    # Loading or storing one vector.
    dense_load_slots: float = 1.1
    shifted_load_slots: float = 1.7
    """A window's loads often straddle two cache lines."""
    strided_load_slots: float = 2.5
    """For each vector that is shuffled together, or past `most_shuffled_stride` for each lane."""
    most_shuffled_stride: int = 4
    scattered_lane_slots: int = 4
    dense_store_slots: int = 2
    transposed_store_slots: int = 14
    """A tile whose rows are neighbours in memory is transposed in registers."""
    load_slack_factor: float = 1.2
    """Loads never quite keep their pipes full."""

    # The caches: how much of each can be counted on, and what a line from it adds to the arithmetic.
    l1_usable_share: float = 0.7
    l2_usable_share: float = 0.6
    l3_usable_bytes: int = 16 << 20
    l2_line_cycles: float = 0.6
    l3_line_cycles: float = 2.5
    memory_line_cycles: float = 10.0
    other_core_line_cycles: float = 0.4
    """Between kernels, some of an array moves from one core's cache to another's."""
    crowded_line_cycles: float = 0.3
    """What a line costs more when the second level is full than when it is empty."""
    cache_ways: int = 8
    """More rows than this may evict one another."""
    distant_rows_factor: float = 1.08
    """Rows that lie far apart compete for the same cache sets."""

    # A register tile.
    tile_start_cycles: int = 10
    empty_tile_cycles: float = 0.5
    """The start of a tile that has no reduction."""
    unhidden_share: float = 0.06
    """Arithmetic, loads, latency and fetches overlap, but for this much of each."""
    least_exposed_latency_share: float = 0.4
    overlapped_steps: int = 48
    """A short reduction overlaps with the next tile's, and exposes more of its latency with each step."""
    panel_l1_share: float = 0.5
    """A panel of weights up to this share of the first level stays there."""
    l2_bytes_per_cycle: int = 28
    l3_bytes_per_cycle: int = 14
    tile_code_instructions: int = 15
    code_size_share: float = 1e-4
    """What each instruction of a tile's code adds to its time, so that less code breaks near-ties."""

    # Layouts and loop orders.
    layout_change_factor: float = 1.1
    """A layout that only looks a little better is not worth making later stages change theirs."""
    most_padding_factor: float = 1.34
    """How much larger a row may become so that the next starts on a vector's boundary."""
    least_enlarging_factor: float = 2.0
    """An array that an output enlarges this much takes the output's order, so that less is transposed."""
    weights_l2_share: float = 0.4
    """Weights past this share of the second level are walked once, a panel at a time."""
    prefetched_weights_l1_share: float = 2.0
    most_streamed_steps: int = 32
    """An output whose reduction is no longer than this waits for memory, not for arithmetic."""

    # Threads.
    least_shared_cycles: int = 12_000
    """A kernel that takes less is not worth sharing."""
    least_task_cycles: int = 2_000
    enough_tasks: int = 32
    least_balanced_cycles: int = 20_000
    """From this much work, threads that finish early count against a group."""
    idle_thread_share: float = 0.5

    # Stages that are computed in bands.
    band_start_cycles: int = 25
    """Entering one stage's loops for one band."""
    symbolic_growth_factor: float = 2.0
    """Symbolic sizes may be this much larger than planned, and bands should stay in the cache then too."""
    reread_l1_share: float = 0.25
    """The most of the first level that operands which every band reads take from the bands."""
    spill_l2_share: float = 0.85
    bypassed_gain_share: float = 0.5
    """Stages that lie between a group's members, but outside it, keep this much of what they gained."""
    hopeless_loss_share: float = 0.3
    """A group that loses this much of its time is not grown further."""

    # Fast algorithms.
    worthwhile_share: float = 0.9
    """An algorithm is used if it is estimated at less than this share of the direct time."""
    unhidden_prefetch_share: float = 0.3
    winograd2_transform_cycles: tuple[int, int] = (45, 45)
    winograd4_transform_cycles: tuple[int, int] = (130, 150)
    """For each tile and vector of channels: on the way in, and on the way out."""
    winograd_guard_cycles: int = 8
    """Finding one pixel's magnitude, beyond a cycle for each vector of its channels."""
    winograd_product_factor: float = 1.15
    winograd_product_start_steps: int = 4
    dot4_step_share: float = 0.5
    """A step on whole words, against one that widens and multiplies single bytes."""
    dot4_fixed_share: float = 0.2
    least_partial_cycles: int = 50_000
    partial_reduce_share: float = 0.5
    least_packing_reuse: int = 4
    packed_product_share: float = 0.7
    """A product's time on panels, against that on long rows."""
    packing_rows: int = 8
    """Copying an operand into panels costs as much as this many rows of the product."""
    widening_cycles: float = 2
    """Copying one vector of narrow floats as float32."""

    def overlapped(self, arithmetic: float, fetching: float) -> float:
        """Operands are prefetched while the arithmetic goes on."""
        return max(arithmetic, fetching) + self.unhidden_prefetch_share * min(arithmetic, fetching)

    def slots(self, op: Op) -> int:
        """What a primitive takes for one vector."""
        match op:
            case Op.DIV:
                return self.divide_slots
            case Op.SQRT:
                return self.sqrt_slots
            case Op.EXP:
                return self.exp_slots
            case Op.SIGMOID:
                return self.sigmoid_slots
            case Op.TANH | Op.ERF:
                return self.tanh_slots
            case Op.POW:
                return self.power_slots
            case Op.FLOORDIV | Op.MOD | Op.REM:
                return self.integer_divide_slots
        return self.log_slots if op in _ROOTS_AND_ANGLES else 1
