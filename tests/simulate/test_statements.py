"""Each expression and statement that one thread can run, and the mistakes that writing them invites."""

import re

import numpy as np
import pytest

import ynnviz as yv
from ynnviz.api.device import program, ramp, shuffle


def kinds(run):
    return [hazard.kind for hazard in run.hazards]


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a + b * 3 - 1,
        lambda a, b: a * 0.5,
        lambda a, b: a // b,
        lambda a, b: a % b,
        lambda a, b: np.fmod(a, b),
        lambda a, b: (a - np.fmod(a, b)) // b,
        lambda a, b: np.minimum(a, b) + 10 * np.maximum(a, b),
        lambda a, b: (a < b) & (a != -7) | (a == b),
        lambda a, b: (a > b) | ~(a >= -3),
        lambda a, b: a <= b,
        lambda a, b: (a * 40).astype("uint8") + 200,
    ],
)
def test_scalar_expressions_follow_numpy(formula):
    @program
    def apply(k):
        a, b, y = k.input("a", "N", "int32"), k.input("b", "N", "int32"), k.output("y", "N", "float64")
        with k.loop(i="N") as i:
            y[i] = formula(a[i], b[i])

    a, b = np.int32([7, -7, 7, -7, 2]), np.int32([2, 2, -2, -2, 2])
    assert apply.run(a=a, b=b)["y"].tolist() == formula(a, b).tolist()


def test_select_reads_only_the_chosen_arm():
    @program
    def shifted(k):
        x, y = k.input("x", 3), k.output("y", 3)
        with k.loop(i=3) as i:
            y[i] = yv.expr.select(i > 0, x[i - 1], yv.expr.select(i < 1, -1, -2))

    run = shifted.run(x=[4, 5, 6])
    assert run["y"].tolist() == [-1, 4, 5] and run.hazards == ()


def test_reductions_take_conditions_tuples_and_users_reducers():
    both = yv.reducer(lambda a, b: (a[0] + b[0], yv.expr.maximum(a[1], b[1])), (0.0, -np.inf))

    @program
    def summary(k):
        x, y = k.input("x", 4), k.output("y", 2)
        n = yv.reduce_axis(4, name="n")
        y[0], y[1] = both((x[n], x[n]), n, where=x[n] < 9)

    assert summary.run(x=[1, 9, 4, 2])["y"].tolist() == [7, 4]
    assert "for n < 4)[1]" in str(summary)


def test_vectors_ramp_broadcast_and_shuffle():
    @program
    def lanes(k):
        x, y = k.input("x", 8, writable=True), k.output("y", 5)
        evens, odds = x[ramp(0, 2, 4)], x[ramp(1, 2, 4)]
        y[ramp(0, 1, 4)] = shuffle([evens, odds], [7, 0, 4, 3]) + x[1]
        y[4] = shuffle([odds], [2])
        x[ramp(0, 1, 8)] = x[ramp(7, -1, 8)]

    run = lanes.run(x=np.arange(8))
    assert run["y"].tolist() == [8, 1, 2, 7, 5] and run["x"].tolist() == list(range(7, -1, -1))
    assert run.hazards == ()


@pytest.mark.parametrize(
    ("kind", "expected", "found"),
    [
        ("loop", [1, 2, 3, 4], []),
        ("unrolled", [1, 2, 3, 4], []),
        ("parallel", [1, 2, 3, 4], ["race"]),
        ("vector", [1, 2, 2, 2], []),
    ],
)
def test_each_kind_of_loop_treats_a_dependence_in_its_own_way(kind, expected, found):
    @program
    def running(k):
        x = k.input("x", 4, writable=True)
        with getattr(k, kind)(i=(1, 4)) as i:
            x[i] += x[i - 1]

    run = running.run(x=np.ones(4))
    assert (run["x"].tolist(), kinds(run)) == (expected, found)


def test_loops_take_steps_and_ends_from_data():
    @program
    def segments(k):
        ends, y = k.input("ends", 3, "int32"), k.output("y", 2)
        with k.parallel(row=2) as row:
            y[row] = 0
            with k.loop(i=(ends[row], ends[row + 1], 2)) as i:
                y[row] += i

    run = segments.run(ends=[1, 6, 4])
    assert run["y"].tolist() == [1 + 3 + 5, 0] and run.hazards == ()


def test_let_keeps_a_value_and_otherwise_follows_the_condition_as_it_was():
    @program
    def ordered(k):
        x = k.input("x", 3, writable=True)
        with k.when(x[0] > x[1]):
            first, second = k.let(first=x[0], second=x[1])
            x[0], x[1] = second, first
            with k.when(first < 0):
                x[2] = 5
        with k.otherwise():
            x[2] = 1

    assert ordered.run(x=[4, 3, 0])["x"].tolist() == [3, 4, 0]
    assert ordered.run(x=[3, 4, 0])["x"].tolist() == [3, 4, 1]


def test_an_assertion_names_its_thread_and_iteration():
    @program
    def positive(k):
        x = k.input("x", (2, 2))
        with k.threads(t=2) as t, k.loop(i=2) as i:
            k.check(x[t, i] > 0, "must be positive")

    assert positive.run(x=np.ones((2, 2))).hazards == ()
    with pytest.raises(
        yv.RunError, match=re.escape("line 3 fails for thread (t=1), i = 0: must be positive")
    ):
        positive.run(x=[[1, 1], [0, 1]])


def test_buffers_check_their_bounds_and_lives():
    @program
    def careless(k):
        y = k.output("y", 4)
        scratch = k.allocate("scratch", 2)
        scratch.prefetch(99)
        scratch[0] = 1
        y[0] = scratch[1]
        y[1] = scratch[2]
        scratch.free()
        y[2] = scratch[0]

    assert [(h.kind, h.lines) for h in careless.run().hazards] == [
        ("read before write", (4,)),
        ("out of bounds", (5,)),
        ("use after free", (7,)),
        ("never written", ()),
    ]


def test_views_flat_indices_and_addresses():
    @program
    def corner(k):
        x, y, at = k.input("x", ("H", 5)), k.output("y", 4), k.output("at", 3, "int64")
        part, padded = x.view((1, 2), (2, 2)), k.local("plain", (4, 5), "int16")
        with k.loop(i=4) as i:
            y[i] = part.flat[i]
        at[0], at[1], at[2] = part.address(1, 1), padded.address(2, 1), x.shape[0]

    x = np.arange(20).reshape(4, 5)
    run = corner.run(x=x)
    assert run["y"].tolist() == x[1:3, 2:4].ravel().tolist() and run["at"].tolist() == [13 * 4, 11 * 2, 4]


def test_calls_pass_numbers_strings_and_pointers():
    @program
    def sorting(k):
        x, y, n = k.input("x", 6), k.output("y", (2, 2)), k.output("n", (), "int32")

        @k.register
        def ordered(source, target, order, scale):
            target[:] = np.sort(source)[:: -1 if order == "down" else 1] * scale
            return len(source)

        n[()] = k.call("ordered", x.pointer("r", 1, 4), y.pointer("w"), "down", x[0], returns="int32")

    x = [2, 1, 4, 3, 2, 9]
    run = sorting.run(x=x)
    assert (run["y"].tolist(), run["n"], run.hazards) == ([[8, 6], [4, 2]], 4, ())
    assert sorting.run(x=x, functions={"ordered": lambda *_: 7})["n"] == 7
    with pytest.raises(yv.RunError, match="returned 'no' where one i32"):
        sorting.run(x=x, functions={"ordered": lambda *_: "no"})


def test_a_function_s_exception_surfaces_with_its_cause():
    failing = program(lambda k: k.call("fail"))
    with pytest.raises(yv.RunError, match="the host calls 'fail' at pseudo-code line 1") as caught:
        failing.run(functions={"fail": lambda: 1 / 0})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(yv.ArgumentError, match="not registered"):
        failing.run()


def test_a_pointer_s_range_counts_in_races_unless_the_region_is_extern():
    def write(kind):
        def overlapping(k):
            y = k.output("y", 3)
            with k.parallel(i=2) as i, k.region("library", kind):
                k.call("fill", y.pointer("w", i, 2))

        return program(overlapping).run(functions={"fill": lambda target: target.fill(1)})

    assert [hazard.accesses[0].index for hazard in write("label").hazards] == [(1,)]
    assert write("extern").hazards == ()


@pytest.mark.parametrize(("once", "calls"), [(None, 6), ("thread", 2), ("run", 1)])
def test_a_call_can_be_made_once_per_thread_or_run(once, calls):
    @program
    def handles(k):
        y = k.output("y", (2, 3))
        with k.threads(t=2) as t, k.loop(i=3) as i:
            y[t, i] = k.call("next", returns="int32", once=once)

    assert handles.run(functions={"next": iter(range(1, 9)).__next__})["y"].max() == calls


def test_trace_logs_and_passes_its_last_value_through():
    @program
    def doubled(k):
        x, y = k.input("x", 2), k.output("y", 2)
        with k.loop(i=2) as i:
            y[i] = 2 * k.trace("x", i, x[i])

    run = doubled.run(x=[3, 4])
    assert run["y"].tolist() == [6, 8]
    assert run.log == (("the host", "x", (0, 3)), ("the host", "x", (1, 4)))


def test_regions_label_lanes_and_a_shader_writes_one_element():
    @program
    def shade(k):
        y = k.output("y", (2, 2))
        with k.threads(t=2) as t, k.region("<pixel>", "shader"):
            y[t, 0] = 1
            with k.when(t == 1):
                y[0, 1] = 2
                y[1, 1] = 2

    run = shade.run()
    assert [(hazard.kind, hazard.threads) for hazard in run.hazards] == [("shader", ("thread (t=1)",))]
    assert "in &lt;pixel&gt;" in run.draw().svg


def swapped(k):
    x = k.input("x", 2, writable=True)
    x[0], x[1] = x[1], x[0]


def escaped(k):
    y = k.output("y", 2)
    with k.loop(i=2) as i:
        y[i] = 0
    y[i] = 1


def launched(k, **sizes):
    with k.threads(**sizes):
        k.barrier()


def endless(k):
    y = k.output("y", ())
    with k.loop(i=10**6, j=10**6):
        y[()] = 0


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (swapped, "Keep its earlier value with `let`"),
        (escaped, "'i' is used outside the block"),
        (endless, "the limit is 5,000,000"),
        (lambda k: launched(k, t=2000), "the limit is 1,024"),
        (lambda k: launched(k), "a name and a size"),
        (lambda k: k.barrier(), "needs threads"),
        (lambda k: k.otherwise(), "straight after"),
        (lambda k: k.wait("dma"), "no queue named 'dma'"),
        (lambda k: k.input("x", 2).__setitem__(0, 1), "writable=True"),
        (lambda k: k.input("x", 2)[0, 1], "takes 1 indices"),
        (lambda k: k.input("x", 2)[0.5], "must be an integer"),
        (lambda k: list(k.input("x", 2)), "cannot iterate"),
        (lambda k: k.when(k.input("x", 2)[0]), "not bool"),
        (lambda k: k.output("y", "N"), "'N' is used outside"),
        (lambda k: (k.input("x", 2), k.output("x", 2)), "is taken"),
        (lambda k: k.output("y", 4).__setitem__(0, ramp(0, 1, 4)), "cannot store 4 lanes"),
        (lambda k: k.input("x", 2), "takes x: f32[2], but got: none"),
    ],
)
def test_mistakes_are_explained(write, words):
    with pytest.raises(yv.Error, match=re.escape(words)):
        program(write).run()


def test_inputs_must_agree_on_their_sizes():
    pair = program(lambda k: (k.input("a", "N"), k.input("b", ("N", 2))))
    with pytest.raises(yv.ShapeError, match=re.escape("b: f32[N,2] with N = 3 got an array of shape (4, 2)")):
        pair.run(a=np.ones(3), b=np.ones((4, 2)))
