import numpy as np
import onnx
import pytest
from jupyterlab.labapp import LabApp

import ynnviz as yv
from tests.views.drawings import offline_state
from ynnviz.cli import main
from ynnviz.zoo import hub


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_model(operator, domain=""):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 8]) for name in "xy")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, ["x"], ["y"], domain=domain)], "g", [x], [y]
    )
    onnx.save(onnx.helper.make_model(graph), "m.onnx")


def test_report_writes_every_view(tmp_path, capsys):
    assert main(["report", "small_cnn", "-o", "r.html", "--threads", "1"]) == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    parts = offline_state(page)["overview"]["parts"]
    for kind, words in (("loops", "kernel"), ("memory", "arena"), ("roofline", "GFLOP/s")):
        assert words in str(parts[f'["{kind}",0]']["value"])
    assert parts['["timeline",0]']["value"]["slices"]
    assert "stem + relu" in capsys.readouterr().out


def test_report_takes_sizes(capsys):
    write_model("Relu")
    assert main(["report", "m.onnx", "--size", "n=5"]) == 0
    assert "n = 5" in capsys.readouterr().out


def test_report_takes_real_inputs(capsys):
    write_model("Relu")
    np.savez("in.npz", x=np.ones((7, 8)))
    np.save("in.npy", np.ones((9, 8)))
    for file, size in (("in.npz", 7), ("in.npy", 9)):
        assert main(["report", "m.onnx", "--inputs", file]) == 0
        assert f"n = {size}" in capsys.readouterr().out


def test_report_says_which_sizes_it_guessed_when_they_fail(capsys):
    past, new, mask = (yv.input(name, (1, name)) for name in ("past", "new", "total"))
    yv.Graph(y=yv.input("x", (1, "width")).reshape((-1, 7)), z=past.sum() + new.sum() + mask.sum()).save(
        "m.onnx"
    )
    assert main(["report", "m.onnx", "--size", "new=1"]) == 1
    message = capsys.readouterr().err
    assert "--size width=128" in message
    assert "--size new" not in message


def test_report_fetches_a_hugging_face_file_with_its_weights(monkeypatch, tmp_path):
    yv.Graph(y=yv.input("x", (1, 64)).dense(64)).save("m.onnx")
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="m.data")
    asked = []
    monkeypatch.setattr(hub, "download", lambda *name: (asked.append(name), tmp_path / "m.onnx")[1])
    assert main(["report", "hf://owner/model/onnx/m.onnx"]) == 0
    assert asked == [("owner/model", "onnx/m.onnx"), ("owner/model", "onnx/m.data")]


def test_a_model_that_cannot_run_is_still_drawn(tmp_path, capsys):
    write_model("Mystery", "custom")
    assert main(["report", "m.onnx"]) == 1
    assert "wrote only the graph" in capsys.readouterr().err
    assert "unknown operator" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("report missing.onnx", "does not exist"),
        ("report vgg", "mobilenet_v2, resnet18, small_cnn"),
        ("report hf://owner/model", "hf://OWNER/REPOSITORY/FILE"),
        ("report -o m.onnx", ".html file"),
        ("report -o nowhere/r.html", "folder that exists"),
        ("report m.onnx --size batch=2", "It has: 'n'"),
        ("report m.onnx --threads 0", "threads"),
        ("report m.onnx --profile m.onnx", "neither an ONNX Runtime profile"),
        ("lab m.onnx", "cannot make the folder"),
    ],
)
def test_a_failure_is_one_line(words, message, capsys):
    write_model("Relu")
    assert main(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("words", ["", "draw", "report --size 3", "report --size n=-1"])
def test_a_wrong_command_line_is_one_line(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_cache_counts_and_clears_only_kernels(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("YNNVIZ_CACHE_DIR", str(tmp_path))
    (tmp_path / f"{'a' * 64}.kernel").write_bytes(bytes(2048))
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["cache"]) == 0
    assert "1 kernel, 2 KiB" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert "Freed 2 KiB" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_lab_copies_the_tour_and_keeps_edits(tmp_path, monkeypatch):
    launches = []
    monkeypatch.setattr(LabApp, "launch_instance", launches.append)
    tour = tmp_path / "ynnviz-notebooks" / "01_tour.ipynb"
    assert main(["lab", "--port", "9000"]) == 0
    assert "A tour of ynnviz" in tour.read_text(encoding="utf-8")
    tour.write_text("mine")
    assert main(["lab"]) == 0
    assert tour.read_text() == "mine"
    root, url = (
        f"--ServerApp.root_dir={tour.parent.resolve()}",
        "--LabApp.default_url=/lab/tree/01_tour.ipynb",
    )
    assert launches == [[root, url, "--port", "9000"], [root, url]]


@pytest.mark.parametrize(
    "words",
    [
        "mine --no-browser --port 9000",
        "--no-browser mine --port 9000",
        "--allow-root --port 9000 mine",
        "--port=9000 mine -y",
        "--ServerApp.port 9000 mine",
    ],
)
def test_the_folder_of_lab_may_stand_anywhere(words, tmp_path, monkeypatch):
    launches = []
    monkeypatch.setattr(LabApp, "launch_instance", launches.append)
    assert main(["lab", *words.split()]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
    assert launches[0][2:] == [word for word in words.split() if word != "mine"]
