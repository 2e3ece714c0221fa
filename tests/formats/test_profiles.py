import json

import numpy as np
import onnxruntime
import pytest

import ynnviz as yv
from tests.benchmarks.onnx_networks import resnet18
from tests.views.drawings import offline_state

HEADING = "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:"


def benchmark_model(rows, layout="table"):
    """What LiteRT prints for (type, ms, times called, name) rows, after those of its initialization."""

    def section(rows):
        lines = []
        for kind, ms, calls, name in rows:
            figures = [
                *["1.250"] * (layout == "old"),
                "9.999",
                f"{ms:.3f}",
                "1.000%",
                "2.000%",
                "0.000",
                calls,
            ]
            if layout == "csv":
                lines.append(", ".join(map(str, [kind, *figures, name.replace(",", "\t")])))
            else:
                lines.append(f"\t{kind:>24}" + "".join(f"\t{figure:>9}" for figure in figures) + f"\t{name}")
        titles = (f"{'=' * 30} {title} {'=' * 30}" for title in ("Run Order", "Top by Computation Time"))
        return "".join(f"{title}\n" + "\n".join(lines) + "\n\n" for title in titles)

    start = (
        section([("AllocateTensors", 50, 1, "AllocateTensors/0")])
        + "Timings (microseconds): count=1 curr=5\n"
    )
    end = "Timings (microseconds): count=50 first=9100 curr=9000 min=8000 max=9900 avg=9000.5 std=100\n"
    return f"{start}{HEADING}\n{section(rows)}{end}"


def operators(profile):
    return [row["operators"] for row in profile.records("stage")]


@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_ENABLE_EXTENDED", "ORT_DISABLE_ALL"])
def test_onnx_runtime_times_of_resnet18_land_on_authored_nodes(tmp_path, level):
    model, options = resnet18(symbolic=True), onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "ort")
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for _ in range(4):
        session.run(None, {"image": np.ones((1, 3, 224, 224), np.float32)})
    path, graph = session.end_profiling(), yv.load(model)
    profile = graph.load_profile(path)

    assert profile.matched_share >= 0.95
    assert all(name.startswith("Reorder") for name in profile.unmatched)
    assert sorted(name for names in operators(profile) for name in names) == sorted(
        n.name for n in model.graph.node
    )
    convolutions = {node.name for node in model.graph.node if node.op_type == "Conv"}
    for row in profile.records("stage"):
        assert all(name in row["stage"] for name in convolutions.intersection(row["operators"]))
    with open(path) as file:
        times = [event["dur"] for event in json.load(file) if event["name"] == "logits_kernel_time"]
    assert profile.records()[-1]["median_ns"] == pytest.approx(1e3 * np.median(times[1:]))


@pytest.mark.parametrize("layout", ["table", "old", "csv"])
def test_litert_operators_match_by_their_output_tensors(tmp_path, models, layout):
    from ai_edge_litert.interpreter import Interpreter

    path = models / "resnet8_f32.tflite"
    interpreter = Interpreter(str(path))
    names = {tensor["index"]: tensor["name"] for tensor in interpreter.get_tensor_details()}
    details = interpreter._get_ops_details()
    rows = [(op["op_name"], 0.5, 1, f"[{names[op['outputs'][0]]}]:{op['index']}") for op in details]
    (tmp_path / "log").write_text(benchmark_model([*rows, ("Mystery", 0.25, 2, "[a, b]:99")], layout))
    graph = yv.load(path)
    profile = graph.load_profile(tmp_path / "log")
    assert profile.unmatched == {"[a, b]:99": 500_000}
    assert sum(map(len, operators(profile))) == len(graph.engine.nodes)
    assert (profile.engine.runs, profile.total.median_ns) == (50, 9_000_500)
    assert "matches no operator: [a, b]:99" in repr(profile)
    profile.save(tmp_path / "p.html")
    parts = offline_state((tmp_path / "p.html").read_text(encoding="utf-8"))["overview"]["parts"]
    assert "[a, b]:99" in parts['["unmatched",0]']["value"]
    for refused in (lambda: profile.save(tmp_path / "p.json"), lambda: profile.chart("roofline")):
        with pytest.raises(yv.UnsupportedError, match="LiteRT"):
            refused()


def test_delegated_operators_match_by_order_only_where_one_order_is_possible(tmp_path):
    stem = yv.input("x", (1, 8, 8, 4)).conv2d(4, 3, name="stem").relu(name="act")
    total = stem.conv2d(4, 1, name="left").add(stem.conv2d(4, 3, name="right"), name="sum")
    graph = yv.Graph(y=total.dense(2, name="head"))
    kinds = [*["Convolution (NHWC, F32) IGEMM"] * 3, "Add (ND, F32)", "Fully Connected (NC, F32) GEMM"]
    rows = [(kind, 1, 1, f"Delegate/{kind}:{index}") for index, kind in enumerate(kinds)]
    (tmp_path / "log").write_text(benchmark_model([*rows, ("TfLiteXNNPackDelegate", 5, 1, "[y]:7")]))
    assert operators(graph.load_profile(tmp_path / "log")) == [["stem"], [], [], ["sum"], ["head"]]


def test_a_delegate_with_no_rows_of_its_own_is_shared_by_all_that_it_ran(tmp_path, models):
    graph = yv.load(models / "vww_int8.tflite")
    (tmp_path / "log").write_text(
        benchmark_model([("TfLiteXNNPackDelegate", 5, 1, f"[{next(iter(graph.outputs))}]:31")])
    )
    (names,) = operators(graph.load_profile(tmp_path / "log"))
    assert len(names) == len(graph.engine.nodes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("", "neither"),
        ("[", "not the JSON"),
        ("[]", "holds no run"),
        ('{"traceEvents": []}', "not the JSON"),
        ('[{"cat": "Session", "name": "model_run", "ts": "a"}]', "not the JSON"),
        ("[" * 100_000, "not the JSON"),
    ],
    ids=lambda text: str(text)[:20],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, text, message):
    if text is not None:
        (tmp_path / "p.json").write_text(text)
    with pytest.raises(yv.FormatError, match=f"p.json.*{message}"):
        yv.Graph(y=yv.input("x", (1,)).exp()).load_profile(tmp_path / "p.json")
