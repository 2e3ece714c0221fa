"""torch is an optional extra."""

import subprocess
import sys

PROGRAM = """
import sys
sys.modules["torch"] = None  # Importing it now fails.
import ynnviz as yv
yv.Graph(y=yv.input("x", 2).relu()).save(sys.argv[1])
graph = yv.load(sys.argv[1])
print(graph.inspect(x=[-1, 2])["y"].tolist())
"""


def test_files_load_without_torch(tmp_path):
    command = [sys.executable, "-c", PROGRAM, tmp_path / "m.onnx"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[0.0, 2.0]\n"
