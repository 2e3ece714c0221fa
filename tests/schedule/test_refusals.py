"""An illegal directive is refused at the call, with what it would break and what would be legal."""

import pytest

import ynnviz as yv
from tests.schedule.pipelines import blur, textbook_schedules


@pytest.fixture(scope="module")
def plain():
    x = yv.input("x", ("N", 40))
    wide = yv.compute(("N", 40), lambda n, i: x[n, i] * 2, name="wide")
    k = yv.reduce_axis(40, "k")
    total = yv.compute(("N", 700), lambda n, j: yv.expr.sum(wide[n, k] + j, k), name="total")
    shifted = yv.compute(("N", 39), lambda n, i: wide[n, i + 1], name="shifted")
    running = shifted.cumsum(1, name="running")
    last = yv.compute(("N", 39), lambda n, i: running[n, i] + 1, name="last")
    return yv.Graph(total=total, last=last).schedule(preset="plain")


@pytest.mark.parametrize(
    ("directive", "words"),
    [
        (lambda s: s.split("totl", "n", 2), "no stage or operator is named 'totl'.*'total'"),
        (lambda s: s.split("x", "n", 2), "is an input or a constant"),
        (lambda s: s.split(3, "n", 2), "as a string, not as int"),
        (lambda s: s.split("total", "q", 2), "no loop 'q'. Its loops are 'n', 'j', 'k'"),
        (lambda s: s.split("total", "n", 0), "whole number from 1"),
        (lambda s: s.split("total", "n", 2.5), "not 2.5"),
        (lambda s: s.split("total", "n", 1 << 40), "from 1 to 16,777,216"),
        (lambda s: s.split("total", "n", "M // 2"), "no input has the size 'M'.*'N'"),
        (lambda s: s.split("total", "n", "print(1)"), "cannot read the size"),
        (lambda s: s.split("total", "n", 2, "j"), "another loop or axis named 'j'"),
        (lambda s: s.parallel("total", "k"), "threads would race.*partial_reduce"),
        (lambda s: s.parallel("total", "j"), "inside the serial loop 'n'.*parallel too"),
        (lambda s: s.parallel("running", *s.loops("running")), "reads the step before it"),
        (lambda s: s.vectorize("running", s.loops("running")[1]), "reads the step before it"),
        (lambda s: s.vectorize("total", "j", 128), "from 1 to 64"),
        (lambda s: s.vectorize("total", "j", 8).reorder("total", "j.lane", "k"), "must stay innermost"),
        (lambda s: s.split("total", "j", 8).vectorize("total", "j.outer"), "Vectorize 'j.inner'"),
        (lambda s: s.split("total", "j", 8).reorder("total", "j.inner", "j.outer"), "must stay inside it"),
        (lambda s: s.unroll("total", "n"), "no constant bounds.*Split it"),
        (lambda s: s.unroll("total", "j"), "700 times.*smaller factor"),
        (lambda s: s.fuse("total", "j", "k"), "is a reduction loop"),
        (lambda s: s.inline("total"), "also an output"),
        (lambda s: s.inline("running"), "is a scan"),
        (lambda s: s.inline("wide").split("wide", "i", 2), "inlined into .*compute_root"),
        (lambda s: s.compute_at("wide", "total", "n"), "'shifted' reads 'wide' outside loop 'n' of 'total'"),
        (lambda s: s.compute_at("wide", "total", "k"), "within the reduction loop 'k'"),
        (lambda s: s.compute_at("wide", "wide", "n"), "inside itself"),
        (lambda s: s.compute_at("shifted", "wide", "n"), "'wide' does not depend on 'shifted'"),
        (lambda s: s.compute_at("running", "last", "n"), "is a scan"),
        (lambda s: s.store_at("wide", "total", "n"), "Use compute_at first"),
        (lambda s: s.storage_order("total", "j", "n"), "also an output, so it is stored row-major"),
        (lambda s: s.align("total", 8), "row-major with no gaps"),
        (lambda s: s.double_buffer("wide"), "computed once"),
        (lambda s: s.pack_weights("total"), "reads constant weights"),
        (lambda s: s.winograd("total"), "3×3 window"),
        (lambda s: s.sparse_rows("total"), "cannot run on sparse rows"),
    ],
)
def test_refused(plain, directive, words):
    with pytest.raises(yv.ScheduleError, match=words):
        directive(plain)


@pytest.mark.parametrize(
    ("start", "directive", "words"),
    [
        ("sliding", lambda s: s.parallel("blur_y", "y"), "outside the parallel loop 'y'.*one buffer"),
        ("sliding", lambda s: s.store_at("blur_x", "blur_y", "x"), "not inside loop 'x'"),
        ("sliding", lambda s: s.parallel("blur_x", "y"), "only a kernel's outermost.*compute_root"),
        ("tiled", lambda s: s.reset("blur_y"), "which would be gone"),
        ("sliding", lambda s: s.vectorize("blur_y", "y"), "in the vector loop"),
    ],
)
def test_a_later_directive_cannot_break_an_earlier_one(start, directive, words):
    with pytest.raises(yv.ScheduleError, match=words):
        directive(textbook_schedules(blur(8, 16))[start])


def test_a_preset_must_exist():
    with pytest.raises(yv.ArgumentError, match="'ynnpack'"):
        blur(4, 4).schedule(preset="halide")
