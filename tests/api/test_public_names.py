"""What `ynnviz` exports, to people and to type checkers, and what importing it loads."""

import ast
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import ynnviz as yv
from tests.api_reference import INTERNAL, PAGE, members, reference
from tests.benchmarks.scaling_jobs import INDEPENDENT, covered
from ynnviz.cli import _COMMANDS

NAMES = """
    ArgumentError DTypeError Error FormatError RunError ScheduleError ShapeError UnsupportedError
    Decoder Graph History Profile Registry Runtime Schedule SparsityReport Tensor Workspace
    concatenate constant einsum input iota matmul maximum minimum quantize_weights stack where
    compute reduce_axis reducer scan
    compare compare_schedules detect_conventions load sweep weights_cache
    device expr zoo
"""


def test_the_names_are_these_and_tab_completes_them():
    assert sorted(yv.__all__) == dir(yv) == sorted(NAMES.split())
    with pytest.raises(AttributeError, match="Shedule"):
        yv.Shedule  # noqa: B018


def test_type_checkers_see_the_objects_that_users_get():
    tree = ast.parse(Path(yv.__file__).read_text(encoding="utf-8"))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    homes = {alias.name: node.module for node in imports for alias in node.names}
    for name in yv.__all__:
        value = getattr(yv, name)
        if inspect.ismodule(value):
            assert value.__name__ == f"{homes[name]}.{name}"
        else:
            assert value is getattr(importlib.import_module(homes[name]), name)


@pytest.mark.parametrize("name", ["Graph", "History", "Profile", "Runtime", "Schedule", "Tensor"])
def test_every_member_of_the_main_classes_is_documented(name):
    kind = getattr(yv, name)
    public = {each for each in dir(kind) if each[0] != "_" and getattr(kind, each) is not None}
    assert public - INTERNAL == {each for each, _, _ in members(kind)}


def test_the_scaling_benchmark_covers_every_call_and_command():
    public = {f"ynnviz {command}" for command in _COMMANDS}
    for name in yv.__all__:
        value = getattr(yv, name)
        if not inspect.isclass(value):
            public.add(name)
        elif value is not yv.Tensor:  # Each of its methods makes one node.
            public |= {f"{name}.{member}" for member, _, _ in members(value)}
    assert public - covered() == set(INDEPENDENT)


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run `python -m tests.api_reference`"


def test_building_a_graph_loads_no_pass_view_or_large_library():
    program = "import sys, ynnviz as yv; yv.Graph(y=yv.input('x', (1, 4)).dense(2)); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    heavy = ("ynncore.passes", "ynncore.schedule", "ynnviz.formats", "ynnviz.views.", "ynnviz.widgets")
    heavy += ("graphviz", "ipywidgets", "llvmlite", "matplotlib", "numba", "onnx")
    assert {name for name in loaded.stdout.split() if name.startswith(heavy)} <= {"ynnviz.views.style"}
