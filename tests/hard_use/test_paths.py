"""Paths with spaces, `~`, non-ASCII letters and upper-case extensions."""

import numpy as np
import onnx
import pytest

import ynnviz as yv
from ynnviz.cli import main

FOLDER = "mes modèles 模型 (1) & 100%"
MARKS = {"SVG": b"<svg", "PNG": b"\x89PNG", "Pdf": b"%PDF", "DOT": b"digraph", "HTML": b"<html"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The folder that is `~/FOLDER`."""
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / FOLDER).mkdir()
    return tmp_path / FOLDER


@pytest.fixture
def graph():
    return yv.Graph(y=yv.input("x", (2, 40)).dense(30, name="tête").relu())


def test_a_model_is_saved_and_loaded_with_its_external_weights(folder, graph):
    graph.save(f"~/{FOLDER}/réseau 1.ONNX")
    model = onnx.load_from_string((folder / "réseau 1.ONNX").read_bytes())
    onnx.save(model, folder / "2.bin", "protobuf", save_as_external_data=True, location="poids é.DATA")
    assert (folder / "poids é.DATA").exists()
    for path in (f"~/{FOLDER}/réseau 1.ONNX", folder / "2.bin"):
        found, expected = (g.evaluate(x=np.ones((2, 40)))["y"] for g in (yv.load(path), graph))
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("extension", MARKS)
def test_pictures_are_saved(folder, graph, extension):
    graph.save(f"~/{FOLDER}/é 1.{extension}")
    assert MARKS[extension] in (folder / f"é 1.{extension}").read_bytes()[:500]


def test_the_report_command_and_the_kernel_cache(folder, monkeypatch, capsys):
    monkeypatch.setenv("YNNVIZ_CACHE_DIR", f"~/{FOLDER}/cache é")
    yv.Graph(y=yv.input("x", (3, 41)).dense(29, name="tête").tanh()).save(folder / "m.ONNX")
    assert main(["report", f"~/{FOLDER}/m.ONNX", "-o", f"~/{FOLDER}/r é.HTML"]) == 0
    assert (folder / "r é.HTML").read_text(encoding="utf-8").startswith("<!doctype html>")
    assert "tête" in capsys.readouterr().out
    assert any(path.is_file() for path in (folder / "cache é").rglob("*"))


@pytest.mark.parametrize(
    "path", ["", "a\0b.onnx", "x" * 5000 + ".onnx", "~nobody-here/m.onnx", "\ud800.onnx"], ids=range(5)
)
def test_impossible_paths_are_errors_of_ours(graph, path):
    for action in (yv.load, graph.save):
        with pytest.raises(yv.Error):
            action(path)
