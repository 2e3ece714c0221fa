import re
import sys
from types import SimpleNamespace

import matplotlib
import ml_dtypes
import numpy as np
import pytest

from tests.views.drawings import MARKUP_NAMES, chain, groups, made_up_profile, source, texts
from ynncore.graph.node import constant
from ynncore.performance.measurement import Measurement
from ynnviz.views import progress, style
from ynnviz.views.graph.tensor import draw_tensor
from ynnviz.views.profile.pictures import draw_profile, profile_text


def test_heat_darkens_steadily():
    lights = [style.luminance(style.heat(step / 20)) for step in range(21)]
    assert lights == sorted(set(lights), reverse=True)


def test_a_tensor_names_every_axis():
    drawn = " ".join(texts(draw_tensor(source((2, 3, 5, 7, 11))).svg))
    assert sorted(re.findall(r"axis (\d): (\d+)", drawn)) == list(
        zip("01234", ["2", "3", "5", "7", "11"], strict=True)
    )


def test_a_small_constant_shows_its_numbers():
    drawn = texts(draw_tensor(constant(np.array([[1.5, np.nan], [-np.inf, 0]]))).svg)
    assert drawn[-4:] == ["1.5", "nan", "-inf", "0"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (np.zeros((0, 3)), "axis 0: 0"),
        (np.array(True), "scalar"),
        (np.full(40, np.nan), "0.0% zeros, 40 not finite"),
        (np.array([-1e308, 1e308] * 20), "1e+308"),
        (np.ones((3, 50), ml_dtypes.int4), "values: first 3 × 40"),
        (np.broadcast_to(np.float32(0), (2048, 1024)), "distribution of 1 value in 3"),
    ],
)
def test_awkward_constants_draw(data, expected):
    assert expected in texts(draw_tensor(constant(data)).svg)


def test_a_profile_is_ranked_and_linked_to_its_nodes(tmp_path):
    profile = made_up_profile(chain(MARKUP_NAMES[1:] + MARKUP_NAMES[:1]))
    settings = dict(dict.items(matplotlib.rcParams))
    ranking, timeline, graph = draw_profile(Measurement(profile)).pictures
    ranking.save(tmp_path / "ranking.png")
    assert dict(dict.items(matplotlib.rcParams)) == settings
    assert [bar.get("data-nodes") for bar in groups(ranking, "mark")] == ["6 7", "4 5", "2 3", "0 1"]
    assert "4 ms · 40% · 2.5 GFLOP/s" in texts(ranking.svg)
    assert all(name in " ".join(texts(ranking.svg)) for name in MARKUP_NAMES[1::2])
    assert {"thread 0 · 100% busy", "thread 1 · 50% busy"} < set(texts(timeline.svg))
    slowest = groups(graph, "node")[-1]
    assert slowest.find("{*}rect").get("fill") == style.heat(1)
    assert texts(slowest)[-1] == "≈ 2 ms · 20%"
    assert profile_text(Measurement(profile)).startswith(
        "10 ms (9 ms – 12 ms) over 20 runs, 2 threads, N = 3\n      4 ms"
    )


def test_a_profile_with_no_kernels_draws():
    assert [picture.title for picture in draw_profile(Measurement(made_up_profile(chain([])))).pictures] == [
        "Time by operator"
    ]


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "monotonic", lambda: now.seconds)
    return now


def test_progress_stays_out_of_a_log_file(clock, capsys):
    with progress.compile_progress() as report:
        clock.seconds = 1.1
        report(2, 9)
    assert capsys.readouterr() == ("", "")


def test_progress_waits_a_second_then_goes_to_stderr(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.compile_progress() as report:
        report(1, 9)
        assert capsys.readouterr() == ("", "")
        clock.seconds = 1.1
        report(2, 9)
    captured = capsys.readouterr()
    assert not captured.out
    assert "2 of 9 kernels" in captured.err


def test_progress_in_a_notebook_is_cleared_even_by_a_failure(clock, monkeypatch):
    shown = []
    handle = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/plain"]))
    display = SimpleNamespace(display=lambda *_, **__: handle)
    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None), display=display)
    monkeypatch.setitem(sys.modules, "IPython", shell)
    with pytest.raises(KeyboardInterrupt), progress.compile_progress() as report:
        clock.seconds = 2
        report(3, 9)
        raise KeyboardInterrupt
    assert shown == ["Compiling: 3 of 9 kernels", ""]
