"""The explorer from Python."""

import csv
import json
import pickle
import threading

import numpy as np
import pytest

import ynnviz as yv
from tests.views.drawings import MARKUP_NAMES, offline_state, texts
from ynncore.performance.feeds import resized
from ynnviz.views import style


@pytest.fixture(scope="module")
def runtime():
    x = yv.input("x", ("N", 6))
    return yv.Graph(y=x.reshape((-1, 12)).dense(8, name="head").relu()).compile(threads=1)


@pytest.fixture(scope="module")
def profile(runtime):
    return runtime.profile(x=np.linspace(-1, 1, 24).reshape(4, 6))


def ask_to_measure(explorer, **changes):
    settings = {"sizes": explorer.sizes, "threads": 1, "precision": "as written", "fuse": True} | changes
    explorer.surface._handle_custom_msg({"measure": True, "settings": settings}, [])
    for thread in threading.enumerate():
        if thread.name == "ynnviz explorer":
            thread.join()


def test_a_profile_prints_draws_and_pickles(profile):
    bundle = profile._repr_mimebundle_()
    assert bundle["text/html"].count("<svg") == bundle["text/html"].count("<img") == 3
    assert "<script" not in bundle["text/html"]
    assert "head + relu" in bundle["text/plain"]
    assert pickle.loads(pickle.dumps(profile)).records() == profile.records()


@pytest.mark.parametrize("name", ["ranking", "timeline", "graph", "types", "spread", "roofline"])
def test_every_chart_has_units_and_saves(profile, name, tmp_path):
    chart = profile.chart(name)
    assert any(unit in " ".join(texts(chart.svg)) for unit in (" ns", "µs", "ms)", "GFLOP/s"))
    for suffix, start in ((".png", b"\x89PNG"), (".pdf", b"%PDF")):
        chart.save(tmp_path / f"chart{suffix}")
        assert (tmp_path / f"chart{suffix}").read_bytes().startswith(start)


def test_operators_types_and_stages_add_up_alike(profile):
    totals = [sum(row["median_ns"] for row in profile.records(by)) for by in ("operator", "type", "stage")]
    assert totals == pytest.approx([totals[2]] * 3)
    head = next(row for row in profile.records() if row["operator"] == "head")
    assert (head["flops"], head["measured"]) == (2 * 8 * (2 * 12 + 1), False)


def test_exports_keep_odd_names_as_text(tmp_path):
    y, names = yv.input("x", (3, 4)), [*MARKUP_NAMES, "@sum", 'a,"b"', "-1"]
    for name in names:
        y = y.dense(4, name=name)
    profile = yv.Graph(y=y).compile(threads=1, fuse=False).profile(x=np.ones((3, 4)), runs=3)
    for suffix in (".csv", ".json", ".svg"):
        profile.save(tmp_path / f"p{suffix}")
    with (tmp_path / "p.csv").open(encoding="utf-8", newline="") as file:
        cells = [row["operator"] for row in csv.DictReader(file)]
    assert cells == [f"'{name}" if name in ("=1+1", "@sum", "-1") else name for name in names]
    events = [e for e in json.loads((tmp_path / "p.json").read_text())["traceEvents"] if e["ph"] == "X"]
    assert {name for event in events for name in event["args"]["operators"]} == set(names)
    assert [event["ts"] * 1e3 for event in events] == pytest.approx([s.start_ns for s in profile.timeline])
    assert "$\\frac$" in texts((tmp_path / "p.svg").read_text(encoding="utf-8"))


def test_controls_run_nothing_until_asked_and_runs_stay(profile):
    explorer = profile.explore()
    explorer.sizes = {"N": 8}
    explorer.threads, explorer.fuse = 2, False
    assert len(explorer.profiles) == 1
    assert len(explorer.measure().kernels) > len(profile.kernels)
    labels = [run["label"] for run in explorer.surface.runs]
    assert labels == ["N = 4, 1 thread", "N = 8, 2 threads, unfused"]
    assert (explorer.surface.baseline, explorer.surface.run) == (0, 1)


@pytest.mark.parametrize(("precision", "most"), [("fp16", 0.5), ("int8", 5), ("dynamic int8", 5)])
def test_other_precisions_lead_back_to_the_authored_nodes(profile, precision, most, tmp_path):
    explorer = profile.explore()
    explorer.precision = precision
    explorer.measure()
    explorer.colour = "error"
    explorer.save(tmp_path / "e.html")
    state = offline_state((tmp_path / "e.html").read_text(encoding="utf-8"))
    assert state["runs"][1]["times"][1] is not None
    assert 0 < state["overview"]["parts"]['["error",1]']["value"]["values"][2] < most


def test_a_failure_shows_in_the_widget_until_a_run_works(profile):
    explorer = profile.explore()
    ask_to_measure(explorer, sizes={"N": 3})
    assert "N = 3" in explorer.error
    ask_to_measure(explorer, sizes={"N": 2})
    assert explorer.error is None
    assert [run.sizes for run in explorer.profiles] == [{"N": 4}, {"N": 2}]


def test_stop_ends_a_compile(profile):
    explorer = profile.explore()

    def press_stop(change):
        if change.new.get("text", "").startswith("Scheduling"):
            explorer.surface._handle_custom_msg({"stop": True}, [])

    explorer.surface.observe(press_stop, "status")
    ask_to_measure(explorer, fuse=False)
    assert (explorer.surface.status, len(explorer.profiles)) == ({"text": "Stopped."}, 1)


def test_the_selection_and_users_values_go_by_name(profile):
    explorer, heard = profile.explore(), []
    explorer.on_select(heard.append)
    explorer.selection = ["y", "head"]
    explorer.selection = None
    assert heard == [["head", "relu"], []]
    explorer.colour_by({"head": np.float32(2), "relu": np.nan}, "mine")
    assert explorer.surface.overlays[explorer.colour]["values"] == [None, 2, "nan"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("selection", "haed", "'head'"),
        ("sizes", {"M": 1}, "It has: 'N'"),
        ("sizes", {"N": 1.5}, "whole number"),
        ("threads", 0, "threads"),
        ("precision", "fp8", "'fp16'"),
        ("colour", "red", "'time'"),
        ("form", "raw", "'decomposed'"),
    ],
)
def test_a_wrong_setting_names_the_choices(profile, name, value, message):
    with pytest.raises(yv.ArgumentError, match=message):
        setattr(profile.explore(), name, value)


def test_exploring_leaves_the_runtime_bound_as_it_was(runtime, profile):
    explorer = profile.explore()
    x = np.zeros((2, 6), np.float32)
    outputs = runtime.setup({"x": x})
    explorer.sizes = {"N": 8}
    explorer.measure()
    x += 1
    runtime.invoke()
    np.testing.assert_array_equal(outputs["y"].copy(), runtime.run(x=x)["y"])


def test_inputs_are_cropped_and_tiled():
    assert resized(np.array([[1, 2, 3], [4, 5, 6]]), [3, 2]).tolist() == [[1, 2], [4, 5], [1, 2]]
    assert resized(np.zeros((0, 2)), [1, 2]).tolist() == [[0, 0]]


def test_an_int8_run_has_the_same_figures_in_the_explorer_and_in_its_records(profile):
    explorer = profile.explore()
    explorer.precision = "int8"
    measured, run = explorer.measure(), explorer.surface.runs[-1]
    rows = measured.records()
    assert [row["operator"] for row in rows] == [row["operator"] for row in profile.records()]
    assert [row["median_ns"] for row in rows] == [time[0] if time else 0 for time in run["times"]]
    assert [[row[key] for row in rows] for key in ("flops", "bytes")] == [run["flops"], run["bytes"]]
    rate = style.quantity(1e9 * sum(run["flops"]) / measured.total.median_ns, "FLOP/s")
    assert dict(run["facts"])["arithmetic"] == rate


def test_a_size_that_no_memory_holds_is_refused(profile):
    explorer = profile.explore()
    ask_to_measure(explorer, sizes={"N": 2**31 - 2})
    assert "input 'x' would take" in explorer.error
