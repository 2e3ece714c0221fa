"""The planner on its own, on made-up lifetimes."""

import numpy as np
import pytest

from ynncore.codegen.interface import ALIGNMENT
from ynncore.errors import ArgumentError
from ynncore.runtime.memory.occupancy import Occupancy
from ynncore.runtime.memory.plan import Block, plan_memory


def steps(count):
    return [f"kernel{step}" for step in range(count)]


def random_blocks(rng, count):
    blocks = []
    for index in range(count):
        first = index // 2
        last = min(first + int(rng.choice([0, 1, 1, 1, 2, 5, 30])), count // 2)
        size = 4 * int(rng.choice([0, 1, 17, 64, 64, 64, 300, 1000]))
        earlier = tuple(map(int, rng.integers(max(index - 4, 0), index + 1, 3)))
        blocks.append(Block(f"b{index}", size, first, last, in_place_of=earlier))
    return blocks


def network_blocks(rng, count):
    """A chain of layers of varied widths, with a skip connection now and then."""
    lives = np.where(rng.random(count) < 0.2, 3, 1)
    sizes = 1024 * rng.choice([1, 2, 3, 4, 6, 12, 24], count)
    return [Block(f"b{i}", int(sizes[i]), i, min(i + int(lives[i]), count)) for i in range(count)]


@pytest.mark.parametrize("seed", range(40))
def test_no_block_is_overwritten_or_read_stale_in_an_arena_of_nan(seed):
    rng = np.random.default_rng(seed)
    blocks = random_blocks(rng, int(rng.integers(1, 90)))
    plan = plan_memory(blocks, steps(len(blocks) // 2 + 1))
    arena = np.full(plan.size // 4, np.nan, np.float32)
    cells = [arena[at // 4 : (at + b.size) // 4] for b, at in zip(blocks, plan.offsets, strict=True)]
    assert [cell.nbytes for cell in cells] == [block.size for block in blocks]
    assert all(offset % ALIGNMENT == 0 for offset in plan.offsets)
    for step in range(len(plan.steps)):
        born = [i for i, block in enumerate(blocks) if block.first == step]
        alive = {i for i, block in enumerate(blocks) if block.first <= step <= block.last}
        for index in born:
            old = plan.placements[index].overwrites
            if old is None:
                assert np.isnan(cells[index]).all()
            else:
                assert old in blocks[index].in_place_of and blocks[old].last == step
                assert (cells[index] == old).all()
                alive.remove(old)
            cells[index][:] = index
        assert all((cells[index] == index).all() for index in alive)
        assert 4 * np.isfinite(arena).sum() == plan.live_bytes[step]
        for index in alive:
            if blocks[index].last == step:
                cells[index][:] = np.nan
    assert sum(block.size for block in plan.alive_at_peak) == plan.peak_bytes <= plan.size


@pytest.mark.parametrize("seed", range(30))
def test_networks_come_close_to_the_peak(seed):
    plan = plan_memory(network_blocks(np.random.default_rng(seed), 60), steps(61))
    assert plan.size <= 1.1 * plan.peak_bytes


def test_occupancy_agrees_with_a_grid():
    rng = np.random.default_rng(0)
    for _ in range(30):
        grid, occupancy = np.zeros((40, 100), bool), Occupancy(20)
        for first, life, start, size in rng.integers([0, 0, 0, 1], [20, 20, 90, 9], (25, 4)).tolist():
            gaps, top = occupancy.gaps(first, first + life)
            taken = np.arange(100) < top
            for gap, at in gaps:
                taken[at : at + gap] = False
            assert (taken == grid[first : first + life + 1].any(0)).all()
            occupancy.take(first, first + life, start, start + size)
            grid[first : first + life + 1, start : start + size] = True


def test_a_block_is_overwritten_only_once_it_is_dead_and_by_one_of_its_size():
    blocks = [
        Block("kept", 128, 0, 2),
        Block("small", 64, 0, 1),
        Block("x", 128, 0, 1),
        Block("y", 128, 1, 2, in_place_of=(0, 1, 2)),
        Block("z", 128, 1, 2, in_place_of=(2,)),
    ]
    plan = plan_memory(blocks, steps(3))
    assert [placement.overwrites for placement in plan.placements] == [None, None, None, 2, None]
    assert "overwrites 'x' in place, which 'kernel1'" in plan.reasons[3]
    assert (plan.peak_step, plan.peak_bytes) == (1, 448)
    assert [block.name for block in plan.alive_at_peak] == ["kept", "y", "z", "small"]


def test_twenty_thousand_blocks_alive_together():
    blocks = [Block(f"b{i}", 64 * (1 + i % 7), i, 20_000) for i in range(20_000)]
    plan = plan_memory(blocks, steps(20_001))
    assert plan.size == plan.peak_bytes == plan.unshared_bytes


def test_nothing_to_plan():
    plan = plan_memory([], [])
    assert (plan.size, plan.peak_bytes, plan.alive_at_peak) == (0, 0, ())


def test_a_life_outside_the_steps_is_refused():
    with pytest.raises(ArgumentError, match=r"'late'.* step 1 to 2"):
        plan_memory([Block("late", 64, 1, 2)], steps(2))
