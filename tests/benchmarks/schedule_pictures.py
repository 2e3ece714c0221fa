"""How soon a schedule is drawn, and how soon the editor answers an edit.

Run `python -m tests.benchmarks.schedule_pictures`. The goals: MiniLM's picture in under 1 s, and an edit to
the blur drawn and measured within 0.5 s. The edits start from an empty kernel cache.
"""

import json
import os
import tempfile
import time

import ynnviz as yv
from tests.schedule.pipelines import blur, noise


def drawing():
    for name in ("minilm", "mobilenet_v2", "resnet18"):
        graph = getattr(yv.zoo, name)()
        start = time.perf_counter()
        schedule = graph.schedule()
        planned = time.perf_counter()
        size = len(schedule._repr_mimebundle_()["text/html"])
        drawn = time.perf_counter()
        print(f"{name}: planned in {planned - start:.2f} s, drawn in {drawn - planned:.2f} s, {size:,} bytes")


def edits():
    editor = blur(512, 512).schedule(preset="plain").explore(image=noise(514, 514))
    editor.wait()
    answers = []
    editor.send = answers.append

    def ask(**request):
        editor._receive(editor, {"ticket": "", "request": {"attempt": editor.view["attempt"], **request}}, [])
        return answers[-1]["value"]

    def timed(title, **request):
        start = time.perf_counter()
        ask(**request)
        drawn = time.perf_counter()
        editor.wait()
        print(f"{title}: drawn in {drawn - start:.3f} s, and measured by {time.perf_counter() - start:.3f} s")

    def choose(part, directive, size=0):
        entries = [entry["directive"] for entry in ask(menu=json.dumps(part))["entries"]]
        timed(directive, choose=json.dumps(part), entry=entries.index(directive), size=size)

    timed("compute_at", drop=json.dumps(["stage", "blur_x"]), into=json.dumps(["loop", "blur_y", "y"]))
    choose(["stage", "blur_x"], "store_root")
    choose(["loop", "blur_x", "x"], "vectorize")
    choose(["loop", "blur_y", "x"], "vectorize")
    choose(["loop", "blur_y", "y"], "split", 32)


if __name__ == "__main__":
    drawing()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["YNNVIZ_CACHE_DIR"] = folder
        edits()
