"""What each live view sends to a notebook. CI runs this on the oldest ipywidgets too."""

import nbclient
import nbformat

OPENING = """
import numpy as np
import ynnviz as yv
from ynncore.tuning import machine
from ynnviz.widgets import interact
machine.measure = lambda threads: machine.Limits(100e9, 10e9)
g, x = yv.Graph(y=yv.input("x", (4, 48)).dense(48, name="first").relu().dense(5)), np.ones((4, 48))
"""
CONTROLS = """
@interact(width=[3, 7])
def draw(width=3):
    print("<b> stays text")
    return yv.Graph(y=yv.input("x", (width,)).exp())
"""
STILLS = {
    "g.explore()": "<svg",
    "explorer = g.explore()\ndisplay(explorer)\nexplorer.measure();": "Slowest stages",
    "g.schedule().explore(x=x, threads=1)": "<svg",
    "g.schedule().lowering().explore()": "0. define",
    "g.optimize().explore()": "<svg",
    "g.inspect(x=x).explore()": "<svg",
    CONTROLS: "&lt;b&gt; stays text",
    CONTROLS + "changed = draw": "f32[7]",
}
CHANGE = "changed.widget.kwargs_widgets[0].value = 7"


def test_every_live_view_leaves_its_latest_picture():
    cells = [nbformat.v4.new_code_cell(source) for source in (OPENING, *STILLS, CHANGE)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    client = nbclient.NotebookClient(notebook, timeout=180)
    client.widget_registry.clear()  # Its stand-in for the Output widget can miss a cell's reply.
    client.execute()
    for cell, expected in zip(notebook.cells[1:-1], STILLS.values(), strict=True):
        assert [out for out in cell.outputs if out.get("name") == "stderr"] == [], cell.source
        bundles = [output.get("data", {}) for output in cell.outputs]
        assert any("application/vnd.jupyter.widget-view+json" in data for data in bundles), cell.source
        (still,) = (data["text/html"] for data in bundles if "yv-still-" in data.get("text/html", ""))
        assert expected in still, cell.source
