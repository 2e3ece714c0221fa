"""Branches, loops and sequences, against ONNX Runtime."""

import _thread
import pickle
import threading

import numpy as np
import pytest
from onnx import TensorProto, helper

import ynnviz as yv
from tests.formats.onnx import flow
from tests.formats.onnx.flow import CASES, ONE, TRUE, branch, loop, subgraph
from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime
from ynncore.reports.tracing import trace_schedule
from ynnviz.views.explorer.forms import authored_form


def labels(graph):
    return [each.operator.label for each in graph.engine.nodes]


@pytest.mark.parametrize("make", CASES)
def test_every_way_of_running_and_saving_agrees_with_onnx_runtime(make, tmp_path):
    graph, oracle = yv.load(make()), onnx_runtime(make())
    graph.save(tmp_path / "saved.onnx")
    runtime = graph.compile(threads=2)
    ways = [graph.evaluate, runtime.run, onnx_runtime(tmp_path / "saved.onnx")]
    ways += [yv.load(tmp_path / "saved.onnx").evaluate, pickle.loads(pickle.dumps(graph)).evaluate]
    for feeds in CASES[make]:
        for way in ways:
            assert_matches(way(feeds), oracle(feeds))


def test_a_loop_of_no_iterations_gives_its_first_state_and_an_empty_stack(engine):
    x = noise(2, 8)
    results = engine(yv.load(flow.recurrence()).engine)({"x": x, "n": np.array(-3)})
    assert_matches(results, {"y": x, "all": np.empty((0, 2, 8), np.float32)})
    assert not np.shares_memory(results["y"], x)


def test_a_condition_known_at_load_leaves_only_its_branch():
    nodes = [
        node("Size", ["x"], ["count"]),
        node("Equal", ["count", "four"], ["is_four"]),
        branch("is_four", [node("Exp", ["x"], ["a"])], [node("NoSuchOperator", ["x"], ["b"])]),
    ]
    assert labels(yv.load(make_model(nodes, {"x": (4,)}, constants={"four": 4}))) == ["exp"]


def test_sizes_that_no_iteration_changes_stay_as_they_are():
    outputs = yv.load(flow.recurrence()).engine.outputs
    assert [str(value) for value in outputs.values()] == ["f32[N,8]", "f32[iterations_1,N,8]"]


def test_sequences_of_fixed_length_dissolve(engine):
    body = [
        node("SequenceErase", ["queue", "zero"], ["rest"]),
        node("SequenceAt", ["queue", "zero"], ["head"]),
    ]
    body += [node("Exp", ["head"], ["grown"]), node("SequenceInsert", ["rest", "grown"], ["rotated"])]
    nodes = [
        node("SplitToSequence", ["x", "two"], ["pieces"], axis=1),
        loop(["two", "", "pieces"], body, ["queue"], ["rotated"], ["turned"]),
        node("Optional", ["turned"], ["maybe"]),
        node("OptionalGetElement", ["maybe"], ["surely"]),
        node("ConcatFromSequence", ["surely"], ["y"], axis=1),
    ]
    model, feeds = make_model(nodes, {"x": ("N", 5)}, constants={"two": 2, "zero": 0}), {"x": noise(3, 5)}
    graph = yv.load(model)
    assert set(labels(graph)) <= {"split", "copy", "exp", "concatenate"}
    assert_matches(engine(graph.engine)(feeds), onnx_runtime(model)(feeds))


@pytest.mark.parametrize(("lengths", "keepdims"), [(1, 0), (2, 1), ([3, 0, 2], 1)])
def test_a_loop_over_pieces_whose_number_is_not_fixed(lengths, keepdims):
    body = [node("SequenceAt", ["pieces", "i"], ["piece"]), node("ReduceSum", ["piece", "first"], ["sum"])]
    nodes = [
        node("SplitToSequence", ["x", "lengths"], ["pieces"], keepdims=keepdims),
        node("SequenceLength", ["pieces"], ["n"]),
        loop(["n", ""], body, [], ["sum"], ["y"]),
    ]
    feeds, constants = {"x": noise(5, 3)}, {"first": [0], "lengths": lengths}
    model = make_model(nodes, {"x": ("N", 3)}, constants=constants)
    if isinstance(lengths, list):
        model.graph.initializer.pop()
        model.graph.input.append(helper.make_tensor_value_info("lengths", TensorProto.INT64, ["M"]))
        feeds["lengths"] = np.array(lengths)
    assert_matches(yv.load(model).evaluate(feeds), onnx_runtime(model)(feeds))


def test_a_scan_takes_axes_and_directions(engine):
    nodes = [node("Mul", ["a", "b"], ["ab"]), node("Add", ["s", "ab"], ["t"]), node("Neg", ["t"], ["out"])]
    options = {"scan_input_axes": [1, 0], "scan_input_directions": [1, 0]}
    options |= {"scan_output_axes": [-1], "scan_output_directions": [1]}
    body = subgraph(nodes, ["s", "a", "b"], ["t", "out"])
    scan = node("Scan", ["first", "x", "z"], ["y", "all"], body=body, num_scan_inputs=2, **options)
    model = make_model([scan], {"first": (3,), "x": (3, "T"), "z": ("T", 3)}, ("y", "all"))
    graph, feeds = yv.load(model), {"first": noise(3), "x": noise(3, 5), "z": noise(5, 3)}
    assert str(graph.engine.outputs["all"]) == "f32[3,T]"
    assert_matches(engine(graph.engine)(feeds), onnx_runtime(model)(feeds))


def test_a_squeeze_that_depends_on_a_size_runs_either_way():
    nodes = [
        node("Shape", ["x"], ["last"], start=1),
        node("Equal", ["last", "one"], ["is_one"]),
        branch("is_one", [node("Squeeze", ["x", "one"], ["a"])], [node("Identity", ["x"], ["b"])]),
    ]
    runtime = yv.load(make_model(nodes, {"x": (2, "N")}, constants={"one": [1]})).compile()
    assert [runtime.run(x=noise(2, n))["y"].shape for n in (3, 1)] == [(2, 3), (2,)]


def test_a_branch_that_cannot_fit_fails_only_the_runs_that_take_it(engine):
    choice = branch("c", [node("Exp", ["x"], ["a"])], [node("MatMul", ["x", "x"], ["b"], "square")])
    run = engine(yv.load(make_model([choice], {"x": (2, 3), "c": TRUE})).engine)
    assert_matches(run({"x": noise(2, 3), "c": TRUE}), {"y": np.exp(noise(2, 3))})
    with pytest.raises(yv.ShapeError, match=r"only its then branch can run.*MatMul 'square'"):
        run({"x": noise(2, 3), "c": ~TRUE})


def test_a_failure_in_a_body_names_the_loop_and_the_operator(engine):
    steps = loop(["n", ""], [node("Gather", ["x", "i"], ["item"], "pick")], [], ["item"], ["y"])
    run = engine(yv.load(make_model([steps], {"x": (3,), "n": ONE})).engine)
    with pytest.raises(yv.RunError, match="loop 'steps': gather 'pick': an index is out of range"):
        run({"x": noise(3), "n": np.array(4)})
    assert_matches(run({"x": noise(3), "n": np.array(3)}), {"y": noise(3)})


def test_an_unknown_operator_in_a_body_is_named():
    choice = branch("c", [node("Exp", ["x"], ["a"])], [node("Mystery", ["x"], ["b"], "odd")])
    with pytest.raises(yv.UnsupportedError, match=r"If 'choice'.*Mystery 'odd'"):
        yv.load(make_model([choice], {"x": (2,), "c": TRUE})).compile()


def test_a_sequence_in_place_of_a_tensor_is_refused():
    nodes = [node("SequenceConstruct", ["x"], ["items"]), node("ReduceL1", ["items"], ["y"], "norm")]
    with pytest.raises(yv.FormatError, match=r"'norm'.*a sequence or an optional where it takes a tensor"):
        yv.load(make_model(nodes, {"x": (2,)}))


def keep_interrupting(stopped):
    """Python drops an interrupt that arrives in a weak reference's callback."""
    pause = 0.05
    while not stopped.wait(pause):
        _thread.interrupt_main()
        pause = 5


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_loop_that_never_ends_can_be_interrupted_and_run_again(engine):
    steps = loop(["", "c", "x"], [node("Neg", ["s"], ["t"])], ["s"], ["t"], ["y"])
    run = engine(yv.load(make_model([steps], {"x": (3,), "c": TRUE})).engine)
    for _ in range(2):
        assert_matches(run({"x": noise(3), "c": ~TRUE}), {"y": noise(3)})
        stopped = threading.Event()
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=keep_interrupting, args=[stopped], daemon=True).start()
            run({"x": noise(3), "c": TRUE})
        stopped.set()


def test_what_a_loop_collects_counts_against_the_memory_limit(engine, monkeypatch):
    run = engine(yv.load(flow.recurrence()).engine)
    run({"x": noise(1000, 8), "n": ONE})
    monkeypatch.setenv("YNNVIZ_MEMORY_LIMIT_GIB", "0.001")
    with pytest.raises(yv.RunError, match=r"loop 'steps': what the loop has collected.*limit is 0.001 GiB"):
        run({"x": noise(1000, 8), "n": np.array(2**62)})


def test_a_loop_writes_into_its_state_in_place_and_leaves_the_input_alone():
    nodes = [node("Reshape", ["i", "one"], ["at"]), node("Gather", ["x", "at"], ["old"])]
    nodes += [node("Exp", ["old"], ["new"]), node("ScatterElements", ["s", "at", "new"], ["t"])]
    steps = loop(["n", "", "x"], nodes, ["s"], ["t"], ["y"])
    runtime = yv.load(make_model([steps], {"x": (5,), "n": ONE}, constants={"one": [1]})).compile()
    x = noise(5)
    assert_matches(runtime.run(x=x, n=3), {"y": np.concatenate([np.exp(x[:3]), x[3:]])})
    np.testing.assert_array_equal(x, noise(5))
    ((body,),) = (bodies.values() for bodies in runtime.engine.executable.bodies.values())
    assert body.executable.updates


def test_each_call_of_a_function_has_sizes_of_its_own(engine):
    function = yv.load(flow.positives_or_all()).function("keep")
    x, c = yv.input("x", ("N",)), yv.input("c", (), "bool")
    graph, data = yv.Graph(a=function(x=x, c=c), b=function(x=-x, c=c)), noise(9)
    expected = {"a": np.exp(data[data > 0]), "b": np.exp(-data[data < 0])}
    assert_matches(engine(graph.engine)({"x": data, "c": TRUE}), expected)


def test_the_profile_goes_inside_bodies():
    runtime = yv.load(flow.recurrence()).compile(threads=1)
    few, many = (runtime.profile(x=noise(4, 8), n=np.array(n), runs=1).engine for n in (2, 6))
    inside = [kernel for kernel in many.kernels if kernel.name.startswith("steps/body/")]
    assert any("mix" in kernel.label for kernel in inside)
    assert {node.name for kernel in inside for stage in kernel.stages for node in stage.nodes} == {"steps"}
    work = [sum(stage.flops for kernel in each.kernels for stage in kernel.stages) for each in (few, many)]
    assert work[1] == 3 * work[0] >= 6 * 2 * 4 * 8 * 8
    assert sum(piece.kernel == many.kernels.index(inside[0]) for piece in many.timeline) == 6
    assert sum(kernel.time.median_ns for kernel in many.kernels) <= many.total.median_ns


@pytest.mark.parametrize("make", [flow.positives_or_all, flow.recurrence])
def test_the_explorer_opens_bodies_and_the_tracer_runs_them(make, tmp_path):
    graph, feeds = yv.load(make()), CASES[make][0]
    graph.compile(threads=1).profile(feeds, runs=1).save(tmp_path / "page.html")
    assert len(authored_form(graph.engine).graph.nodes) > len(graph.engine.nodes)
    assert_matches(trace_schedule(graph.schedule().engine, feeds).outputs, graph.evaluate(feeds))


def test_bodies_draw_as_boxes_that_open():
    graph = yv.load(flow.positives_or_all())
    assert ">compress<" not in graph.draw().svg
    opened = graph.draw(open="choice").svg
    assert all(text in opened for text in (">compress<", ">negate<", ">then<", ">else<"))
