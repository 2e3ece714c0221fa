"""The loop view, the lowering steps, and schedules measured against each other."""

import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import assert_close
from tests.schedule.pipelines import blur, noise, textbook_schedules, two_convolutions
from tests.schedule.random_schedules import loop_ir, replayed
from ynncore.schedule.directives import replay
from ynncore.tuning.moves import algorithm_moves, kernel_moves
from ynncore.tuning.timing import difference


def notes(schedule):
    return {line.text: line.note for line in schedule.outline()}


def test_the_loop_view_gives_sizes_and_recomputed_work():
    schedules = textbook_schedules(blur(8, 16))
    assert notes(schedules["tiled"])["produce blur_x:"] == "192 elements, 1.2× its size"
    assert "blur_x inlined, 2.4× its size" in notes(schedules["inlined"])["produce blur_y:"]
    ring = notes(schedules["sliding"])["allocate blur_x: f32[3, 16] in scratch"]
    assert ring == "192 B in place of 640 B, in a ring of 3"


def test_a_formula_that_doubles_at_each_step_is_abridged():
    y = yv.input("x", (4,))
    for _ in range(25):
        y = (y * y.sin()).tanh()
    schedule = yv.Graph(y=y).schedule()
    assert max(len(line.text) for line in schedule.outline()) < 5000
    assert len(schedule.lowering()["map to the CPU"].text) < 50_000


def test_lowering_goes_from_formulas_to_assembly():
    schedule = textbook_schedules(blur(8, 16))["sliding"].vectorize("blur_x", "x", 8)
    lowering = schedule.lowering("blur_x")
    assert lowering["define"].text.startswith("blur_x[y, x] = (image[y, x] + image[y, x + 1]")
    assert "allocate" not in lowering["make loops"].text
    assert "%3" not in lowering["infer bounds"].text
    assert "blur_x[y%3" in lowering["slide and fold"].text
    assert [lowering["map to the CPU"].text] == loop_ir(schedule)
    assert "<8 x float>" in lowering["LLVM IR"].text
    assert "kernel" in lowering[-1].text
    slider, view = lowering.explore().children
    slider.value = "slide and fold"
    assert "blur_x[y%3" in view.value


def test_schedules_are_compared(tmp_path):
    table = yv.compare_schedules(textbook_schedules(blur(8, 16)), image=noise(10, 18), threads=1)
    assert all(result.agrees and result.time.median_ns > 0 for result in table)
    assert [result.peak_bytes for result in table] == [10 * 16 * 4, 0, 6 * 8 * 4, 3 * 16 * 4]
    assert table["root"].bytes_moved == table["sliding"].bytes_moved + 2 * 10 * 16 * 4
    assert table["inlined"].recomputation == pytest.approx((3 * 128 + 128) / (160 + 128))
    assert table.best in table.schedules.values()
    table.save(tmp_path / "table.html")
    assert "sliding" in (tmp_path / "table.html").read_text()


def test_a_schedule_with_other_results_is_pointed_out():
    weights = noise(6, 1, 1, 5) * (np.arange(5) != 2)
    schedule = yv.Graph(y=yv.input("x", (1, 2, 2, 5)).conv2d(weights, name="conv")).schedule()
    x = np.where(np.arange(5) == 2, np.nan, noise(1, 2, 2, 5))
    with pytest.warns(UserWarning, match="'schedule 1' differ"):
        table = yv.compare_schedules([schedule, schedule.sparse_rows("conv")], x=x)
    assert "DIFFER" in repr(table)
    assert table.best is schedule


def test_equal_infinities_and_nans_agree():
    odd = np.float32([np.inf, np.nan, 1])
    assert difference({"y": odd}, {"y": odd.copy()}) == (0, True)
    assert difference({"y": -odd}, {"y": odd}) == (np.inf, False)


def test_a_sweep_leaves_out_illegal_values():
    plain = blur(8, 16).schedule(preset="plain")

    def bands(height):
        return plain.split("blur_y", "y", height).compute_at("blur_x", "blur_y", "y.outer")

    curve = yv.sweep(bands, [0, 1, 2, 4], image=noise(10, 18), threads=1)
    assert [result.peak_bytes for result in curve] == [(height + 2) * 16 * 4 for height in (1, 2, 4)]
    assert list(curve.refused) == ["0"]
    assert ">height<" in curve.draw().svg


@pytest.mark.parametrize(
    ("schedules", "words"),
    [([], "no schedule"), ([3], "not a schedule"), ("s", "a list of"), (range(10**9), "at most 256")],
)
def test_only_schedules_are_compared(schedules, words):
    with pytest.raises(yv.ArgumentError, match=words):
        yv.compare_schedules(schedules)


def test_schedules_of_different_graphs_are_not_compared():
    with pytest.raises(yv.ArgumentError, match="another graph"):
        yv.compare_schedules([blur(4, 4).schedule(), blur(4, 4).schedule()], image=noise(6, 6))


def test_tuning_gives_an_ordinary_schedule_and_a_chart():
    graph, feeds = two_convolutions(), {"x": noise(1, 12, 12, 4)}
    tuned = graph.schedule().tune(feeds, seconds=2, threads=1)
    assert_close(graph.compile(schedule=tuned).run(feeds), graph.evaluate(feeds))
    assert loop_ir(replayed(graph, tuned)) == loop_ir(tuned)
    assert "seconds into the search" in tuned.trials.svg


def test_the_tuners_moves_change_the_loops():
    start = two_convolutions((1, 24, 24, 4)).schedule().direct("first").direct("second").engine
    moves = [
        *algorithm_moves(start),
        *(move for group in start.groups for move in kernel_moves(start, group)),
    ]
    assert {"resize", "reorder", "prefetch", "winograd"} <= {move[-1].name for move in moves}
    assert all(replay(start, move).plans != start.plans for move in moves)
