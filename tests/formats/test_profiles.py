import csv
import io
import json

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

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


def recorded(tmp_path, nodes, shape, feeds, level="ORT_ENABLE_ALL", **weights):
    """The graph, and ONNX Runtime's profile of it."""
    ports = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, s) for name, s in (("x", shape), ("y", None))
    )
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "g", *([port] for port in ports), constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "ort")
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for sizes in feeds:
        session.run(None, {"x": np.ones(sizes, np.float32)})
    return yv.load(model), session.end_profiling()


@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"])
@pytest.mark.parametrize("channels", [3, 16])
def test_sizes_are_those_of_most_recorded_runs(tmp_path, level, channels):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], "stem", strides=[2, 2]),
        helper.make_node("GlobalAveragePool", ["a"], ["y"], "pool"),
    ]
    feeds = [(1, channels, 8, 8), *[(2, channels, 320, 96)] * 3, (1, channels, 8, 8)]
    weights = np.ones((16, channels, 3, 3), np.float32)
    graph, path = recorded(tmp_path, nodes, ("N", channels, "H", "W"), feeds, level, w=weights)
    profile = graph.load_profile(path).engine
    assert (dict(profile.sizes), profile.runs) == ({"N": 2, "H": 320, "W": 96}, 3)


def test_kernels_inside_a_branch_count_once(tmp_path):
    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, (128, 128))
        return helper.make_graph(
            [helper.make_node(kind, ["x", "x"], [kind], f"inner{kind}")], kind, [], [result]
        )

    nodes = [
        helper.make_node("ReduceSum", ["x"], ["total"], "total", keepdims=0),
        helper.make_node("Cast", ["total"], ["flag"], "flag", to=TensorProto.BOOL),
        helper.make_node(
            "If", ["flag"], ["y"], "choose", then_branch=branch("MatMul"), else_branch=branch("Add")
        ),
    ]
    graph, path = recorded(tmp_path, nodes, (128, 128), [(128, 128)] * 2)
    profile = graph.load_profile(path)
    assert [kernel.name for kernel in profile.kernels] == ["total", "flag", "choose"]
    assert sum(kernel.time.median_ns for kernel in profile.kernels) <= profile.total.median_ns


def test_nodes_without_names_match_by_their_place_in_the_file(tmp_path):
    nodes = [
        helper.make_node("Constant", [], ["two"], value_float=2.0),
        helper.make_node("Mul", ["x", "two"], ["a"]),
        helper.make_node("Exp", ["x"], ["left"]),
        helper.make_node("Exp", ["a"], ["right"]),
        helper.make_node("Sub", ["right", "left"], ["y"]),
    ]
    graph, path = recorded(tmp_path, nodes, (4,), [(4,)] * 2)
    stages = [stage for kernel in graph.load_profile(path).kernels for stage in kernel.stages]
    found = {stage.name: [node.outputs[0].name for node in stage.nodes] for stage in stages}
    assert found == {"Mul_0": ["a"], "Exp_1": ["left"], "Exp_2": ["right"], "Sub_3": ["y"]}


def two_layers():
    return yv.Graph(y=yv.input("x", (1, 4)).dense(4, name="a;b").exp(name="flex").dense(2, name="head"))


@pytest.mark.parametrize("other", ["TfLiteFlexDelegate", "TfLiteNnapiDelegate"])
@pytest.mark.parametrize("inner", ["TfLiteXNNPackDelegate", "TfLiteGpuDelegateV2"])
def test_a_delegate_without_rows_keeps_its_time_beside_one_with_rows(tmp_path, inner, other):
    kind = "Fully Connected (NC, F32) GEMM"
    rows = [(kind, 0.1, 1, f"Delegate/{kind}:0"), (inner, 0.1, 1, "[a;b]:3"), (other, 9, 1, "[flex]:4")]
    rows += [(kind, 0.1, 1, f"Delegate/{kind}:1"), (inner, 0.11, 1, "[y]:5")]
    (tmp_path / "log").write_text(benchmark_model(rows))
    profile = two_layers().load_profile(tmp_path / "log")
    assert [kernel.time.median_ns for kernel in profile.kernels] == [1e5, 9e6, 1e5]
    assert "flex" in operators(profile)[1]


SPREADSHEETS = {
    "plain": ({}, lambda cell: cell.strip()),
    "quoted": ({"quoting": csv.QUOTE_ALL}, lambda cell: cell),
    "tabs": ({"delimiter": "\t"}, lambda cell: cell),
    "decimal commas": ({"delimiter": ";"}, lambda cell: cell.replace(".", ",").replace("%", "\xa0%")),
    "shares as fractions": ({}, lambda cell: "0.01" if "%" in cell else cell.replace("0.005", "5.00E-03")),
    "titles taken for formulas": ({}, lambda cell: "#NAME?" if cell.startswith("=") else cell),
    "one column": ({"delimiter": ";"}, None),
}
ROWS = [
    ("FULLY_CONNECTED", 0.005, 1, "[a;b]:0"),
    ("EXP", 1.5, 2, "[flex, z]:1"),
    ("Op (A, B)", 2, 1, "[y]:2"),
]


@pytest.mark.parametrize("form", SPREADSHEETS)
def test_a_csv_that_a_spreadsheet_saved_again(tmp_path, form):
    (options, change), saved = SPREADSHEETS[form], io.StringIO()
    for line in benchmark_model(ROWS, "csv").splitlines():
        cells = list(map(change, line.split(","))) if change else line.split(";")
        csv.writer(saved, **options).writerow(cells + [""] * (10 - len(cells)))
    (tmp_path / "p.csv").write_text(saved.getvalue(), encoding="utf-8-sig", newline="")
    profile = two_layers().load_profile(tmp_path / "p.csv")
    assert [kernel.time.median_ns for kernel in profile.kernels] == [5e3, 3e6, 2e6]
    assert (operators(profile), profile.engine.runs) == ([["a;b"], ["flex"], ["head"]], 50)


def test_a_damaged_row_and_another_model_s_profile_are_pointed_out(tmp_path):
    (tmp_path / "p.csv").write_text(benchmark_model(ROWS, "csv").replace("1.500", "####"))
    with pytest.raises(yv.FormatError, match=r"the row 'EXP.*lacks"):
        two_layers().load_profile(tmp_path / "p.csv")
    (tmp_path / "p.csv").write_text(benchmark_model(ROWS, "csv"))
    with pytest.warns(UserWarning, match="another model"):
        yv.Graph(out=yv.input("x", (1,)).sin()).load_profile(tmp_path / "p.csv")
