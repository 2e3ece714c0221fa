"""Device threads: results against NumPy, and a report for each way of going wrong."""

from xml.etree import ElementTree

import numpy as np
import pytest

import ynnviz as yv
from tests.reports.blurs import blurred, picture, scheduled
from tests.simulate.kernels import divergent, moving_sum, shuffle_sum, tiled_matmul, transpose

A, B = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)


def kinds(run):
    return [hazard.kind for hazard in run.hazards]


def test_a_tiled_matmul_matches_numpy():
    run = tiled_matmul().run(a=A, b=B)
    np.testing.assert_allclose(run["c"], A @ B, atol=1e-4)
    assert run.hazards == ()
    assert run.steps == 1 + 2 * (2 + 1 + 16 + 1) + 1


@pytest.mark.parametrize("kept", ["loaded", "used"])
def test_either_missing_barrier_is_a_race_on_both_tiles(kept):
    program = tiled_matmul(barriers=[kept])
    races = program.run(a=A, b=B).hazards
    assert [(race.kind, race.accesses[0].buffer) for race in races] == [("race", "left"), ("race", "right")]
    for race in races:
        read, write = sorted(race.accesses, key=lambda access: access.is_write)
        assert read.who != write.who and read.index == write.index
        assert program.lines[write.line - 1].text.startswith(f"{write.buffer}[ty, tx] =")
        assert program.lines[read.line - 1].text.startswith("total[] = total[] +")


def test_a_warp_shuffle_sum_matches_numpy():
    run = shuffle_sum().run(x=A[:3])
    np.testing.assert_allclose(run["y"], A[:3].sum(1), atol=1e-5)
    assert run.hazards == ()


def test_a_barrier_under_a_thread_s_condition_diverges():
    (hazard,) = divergent.run().hazards
    assert hazard.kind == "divergence" and hazard.lines == (4,)
    assert hazard.threads == ("thread (t=0)", "thread (t=5)", "thread (t=6)", "thread (t=7)")


def test_barriers_in_different_arms_or_iterations_diverge():
    def arms(k):
        with k.threads(t=2) as t:
            with k.when(t == 0):
                k.barrier()
            with k.otherwise():
                k.barrier()

    def iterations(k):
        with k.threads(t=2) as t, k.loop(i=2) as i, k.when(i == t):
            k.barrier()

    def uniform(k):
        with k.blocks(b=2) as b, k.threads(t=2), k.when(b == 0):
            k.barrier()

    assert "thread (t=1) waits at pseudo-code line 5" in yv.device.program(arms).run().hazards[0].message
    assert "in another iteration" in yv.device.program(iterations).run().hazards[0].message
    assert yv.device.program(uniform).run().hazards == ()


@pytest.mark.parametrize(
    ("reach", "distance", "expected"),
    [("warp", 1, []), ("warp", 32, ["race"]), ("block", 32, []), ("block", 64, ["race"]), ("grid", 64, [])],
)
def test_a_barrier_orders_only_the_threads_in_its_reach(reach, distance, expected):
    @yv.device.program
    def exchange(k):
        y = k.output("y", 128)
        staged = k.allocate("staged", 128)
        with k.blocks(b=2) as b, k.threads(t=64) as t:
            staged[64 * b + t] = 64 * b + t
            k.barrier(reach)
            y[64 * b + t] = staged[(64 * b + t) ^ distance]

    run = exchange.run()
    assert kinds(run) == expected
    assert expected or run["y"].tolist() == [t ^ distance for t in range(128)]


def test_one_launch_ends_before_the_next_begins():
    @yv.device.program
    def twice(k):
        x = k.input("x", 8, writable=True)
        with k.blocks(b=1):
            staged = k.shared("staged", 8)
            with k.threads(t=8) as t:
                staged[t] = x[t]
            with k.threads(t=8) as t:
                x[t] = staged[7 - t]

    given = np.arange(8, dtype=np.float32)
    run = twice.run(x=given)
    assert run.hazards == () and run["x"].tolist() == given[::-1].tolist() and given[0] == 0


def test_all_reduce_combines_along_the_chosen_axis_where_the_condition_holds():
    largest = yv.reducer(lambda a, b: yv.expr.maximum(a, b), -np.inf)

    @yv.device.program
    def rows(k):
        x = k.input("x", (3, 5))
        sums, best, top = k.output("sums", (3, 7)), k.output("best", (3, 7), "int64"), k.output("top", (3, 7))
        with k.threads(r=3, t=7) as (r, t):
            sums[r, t] = k.all_reduce(yv.expr.sum, x[r, t], t, where=t < 5)
            best[r, t] = k.all_reduce(yv.expr.argmax, x[r, t], t, where=t < 5)[1]
            top[r, t] = k.all_reduce(largest, x[r, t], (r, t), where=t < 5)

    x = A[:3, :5]
    run = rows.run(x=x)
    assert run.faults == ()
    np.testing.assert_allclose(run["sums"], np.tile(x.sum(1, keepdims=True), 7), rtol=1e-5)
    assert (run["best"] == x.argmax(1)[:, None]).all() and (run["top"] == x.max()).all()


def test_virtual_threads_interleave_with_buffers_of_their_own():
    @yv.device.program
    def copies(k):
        y = k.output("y", (2, 4))
        with k.threads(t=4) as t, k.virtual_threads(v=2) as v:
            own = k.shared("own", 4)
            own[t] = k.trace("first", 10 * v + t)
            k.barrier()
            y[v, t] = k.trace("second", own[3 - t])

    run = copies.run()
    assert run.hazards == () and run["y"].tolist() == [[3, 2, 1, 0], [13, 12, 11, 10]]
    order = [(entry.label, *entry.values) for entry in run.log if entry.thread == "thread (t=0)"]
    assert order == [("first", 0), ("first", 10), ("second", 3), ("second", 13)]


def test_a_pipeline_reads_windows_and_stalls_on_a_full_channel():
    tight, roomy = (moving_sum(capacity).run(x=A[0, :10]) for capacity in (3, 8))
    np.testing.assert_allclose(tight["y"], np.convolve(A[0, :10], np.ones(3), "valid"), atol=1e-6)
    assert tight.hazards == roomy.hazards == ()
    assert ["queue load: stalled" in run.draw().svg for run in (tight, roomy)] == [True, False]


def test_an_undersized_channel_deadlocks():
    (hazard,) = moving_sum(2).run(x=A[0, :10]).hazards
    assert hazard.kind == "deadlock" and hazard.threads == ("queue load", "queue add", "queue store")
    assert "to receive 3 from channel 'samples', which holds 2 of at most 2" in hazard.message


@pytest.mark.parametrize(("waits", "expected"), [(True, []), (False, ["race"])])
def test_a_queue_replays_its_commands_and_must_be_waited_for(waits, expected):
    @yv.device.program
    def copy(k):
        x, y = k.input("x", 4), k.output("y", ())
        staged = k.allocate("staged", 4)
        with k.loop(i=4) as i, k.queue("copier"):
            staged[i] = x[i] * (i + 1)
        if waits:
            k.wait("copier")
        n = yv.reduce_axis(4)
        y[()] = yv.expr.sum(staged[n], n)

    run = copy.run(x=[1, 1, 1, 1])
    assert kinds(run) == expected and (expected or run["y"] == 10)


@pytest.mark.parametrize(("sides", "expected"), [(3, []), (2, ["race"])])
def test_a_channel_orders_a_ring_only_if_the_ring_outlasts_it(sides, expected):
    """With one message waiting and one being used, the producer needs a third side to fill."""

    @yv.device.program
    def staged(k):
        y = k.output("y", 8)
        ring, ready = k.allocate("ring", sides), k.channel("ready", 1, "int32")
        with k.queue("fill"), k.loop(i=8) as i:
            ring[i % sides] = i
            ready.send(i % sides)
        with k.loop(j=8) as j:
            y[j] = ring[ready.receive()]

    run = staged.run()
    assert kinds(run) == expected and (expected or run["y"].tolist() == list(range(8)))


def test_a_column_of_shared_memory_conflicts_until_its_rows_are_padded():
    plain, padded = transpose().run(x=A), transpose(align_rows=(2, 1)).run(x=A)
    assert (plain["y"] == A.T).all() and (padded["y"] == A.T).all()
    (conflict,) = plain.hazards
    assert conflict.kind == "bank conflict" and "32 turns" in conflict.message
    assert [access.index for access in conflict.accesses] == [(0, 0), (1, 0)]
    assert padded.hazards == plain.faults == ()


@pytest.mark.parametrize(
    ("stride", "offset", "sectors"), [(1, 0, 0), (1, 3, 0), (0, 0, 0), (2, 0, 8), (32, 0, 32)]
)
def test_strided_global_reads_do_not_coalesce(stride, offset, sectors):
    @yv.device.program
    def gather(k):
        x, y = k.input("x", 1024), k.output("y", 32)
        with k.threads(t=32) as t:
            y[t] = x[t * stride + offset] + x[t + 512]

    run = gather.run(x=A.ravel())
    assert kinds(run) == ["uncoalesced"] * bool(sectors)
    assert all(f"moves {sectors} sectors" in hazard.message for hazard in run.hazards)


def test_a_schedule_s_loops_bind_to_blocks_and_threads():
    schedule = scheduled("tiled", 7, 9)
    names = [
        line.statement.variable.name
        for line in yv.device.bind(schedule).lines
        if line.kind in ("serial", "parallel")
    ]
    program = yv.device.bind(schedule, blocks=names[:2], threads=names[2:])
    assert [line.kind for line in program.lines if line.kind in ("block", "thread")] == [
        "block",
        "thread",
        "thread",
    ]
    assert "allocate across: f32[6, 4] in shared" in str(program)
    run = program.run(image=picture(7, 9))
    assert run.faults == ()
    np.testing.assert_allclose(run["down"], blurred(picture(7, 9)), rtol=1e-5)
    with pytest.raises(yv.ScheduleError, match="Blocks go outside threads"):
        yv.device.bind(schedule, threads=names[0], blocks=names[1])
    with pytest.raises(yv.ScheduleError, match="The loops are"):
        yv.device.bind(schedule, threads="z")


def test_a_reduction_s_loop_bound_to_threads_races():
    x = yv.input("x", ("N", 6))
    k = yv.reduce_axis(6)
    schedule = yv.Graph(y=yv.compute(x.shape[:1], lambda i: yv.expr.sum(x[i, k], k))).schedule(preset="plain")
    np.testing.assert_allclose(
        yv.device.bind(schedule, threads="i").run(x=A[:3, :6])["y"], A[:3, :6].sum(1), rtol=1e-5
    )
    assert "race" in kinds(yv.device.bind(schedule, threads="k").run(x=A[:3, :6]))


def test_an_automatic_schedule_with_weights_runs_as_a_program():
    graph = yv.Graph(y=yv.input("x", (1, 6, 6, 3)).conv2d(5, 3).relu().mean((1, 2)).dense(4).softmax())
    x = A.ravel()[:108].reshape(1, 6, 6, 3)
    run = yv.device.bind(graph.schedule()).run(x=x)
    assert run.hazards == ()
    np.testing.assert_allclose(run["y"], graph.evaluate(x=x)["y"], rtol=1e-4)


def test_the_picture_has_a_lane_for_each_thread_of_a_block():
    run = tiled_matmul(32, 16, ["used"]).run(a=A, b=B)
    picture = run.draw(block=3)
    titles = {
        title.text.split(":")[0] for title in ElementTree.fromstring(picture.svg).findall(".//{*}title")
    }
    assert titles == {f"thread (ty={y}, tx={x})" for y in range(16) for x in range(16)}
    assert "block (by=1, bx=1)" in picture.svg and picture.caption.startswith(
        "256 of 1,024 threads, 2 hazards"
    )
    with pytest.raises(yv.ArgumentError, match="4 blocks"):
        run.draw(block=4)


def test_runs_are_deterministic():
    first, second = (tiled_matmul(8, 4, []).run(a=A[:8, :8], b=B[:8, :8]) for _ in range(2))
    assert repr(first) == repr(second) and (first["c"] == second["c"]).all()
