"""Short names for the nodes of exported models, and the files' own names beside them."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ynnviz as yv

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1, 2, 4, 4)).astype(np.float32)
TRACE = (
    'File "/home/ada/secret/net.py", line 6, in forward\n    y = self.block(x)\n'
    '  File "/env/site-packages/torch/nn/modules/conv.py", line 210, in forward\n    return F.conv2d('
)


def model_of(nodes, **weights):
    tensors = [
        numpy_helper.from_array(RANDOM.uniform(0.5, 1, shape).astype(np.float32), name)
        for name, shape in weights.items()
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, X.shape) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], producer_name="pytorch")


def traced(kind, inputs, output, module, module_class, function):
    node = helper.make_node(kind, inputs, [output], f"node_{output}")
    facts = {
        "name_scopes": repr(["", module, output]),
        "class_hierarchy": repr(["__main__.Net", module_class, f"aten.{function}.default"]),
        "stack_trace": TRACE,
    }
    for key, value in facts.items():
        node.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=value)
    return node


@pytest.fixture(scope="module")
def exported():
    conv, relu, linear = (f"torch.nn.modules.{name}" for name in ("Conv2d", "ReLU", "Linear"))
    nodes = [
        traced("Conv", ["x", "block.0.conv.weight"], "conv2d", "block.0.conv", conv, "conv2d"),
        traced("Relu", ["conv2d"], "relu", "block.0.act", relu, "relu"),
        traced("MatMul", ["relu", "val_8"], "linear", "block.0.fc", linear, "linear"),
        traced("Add", ["linear", "x"], "add", "block.0", "__main__.Block", "add"),
        traced("Relu", ["add"], "relu_1", "block.0.act", relu, "relu"),
        traced("Add", ["relu_1", "x"], "y", "", "__main__.Net", "add"),
    ]
    return yv.load(model_of(nodes, **{"block.0.conv.weight": (2, 2, 1, 1), "val_8": (4, 4)}))


def names_of(graph):
    return list(graph.engine.node_names.values())


def test_a_step_that_the_exporter_added_has_no_module():
    placeholder = "_empty_nn_module_stack_from_metadata_hook"
    assert names_of(yv.load(model_of([traced("Relu", ["x"], "y", placeholder, placeholder, "relu")]))) == [
        "relu"
    ]


def test_nodes_are_named_by_their_modules(exported):
    inside = ["conv", "act", "fc", "add", "act_1"]
    assert names_of(exported) == [*(f"block.0.{name}" for name in inside), "add_1"]
    assert [node.source.call for node in exported.engine.nodes] == [0, 0, 0, 0, 1, 0]
    assert str(exported.engine.nodes[0].source.line) == "net.py:6: y = self.block(x)"


def test_the_files_names_mean_what_they_did(exported):
    for graph in (exported, exported.to_fp16(), pickle.loads(pickle.dumps(exported))):
        seen = graph.inspect(x=X)
        for old, shown in {"add": "block.0.add", "node_relu_1": "block.0.act_1"}.items():
            assert seen[old].name == shown
    assert exported.inspect(x=X)["val_8"].name == "block.0.fc.weights"
    assert "block.0.conv" in exported.optimize().why_not("node_conv2d")


def test_a_scope_stands_for_its_result_and_for_all_its_operators(exported):
    assert exported.inspect(x=X)["block.0"].name == "block.0.act_1"
    assert exported.engine.lookup.nodes("block", "keep") == list(exported.engine.nodes[:5])
    with pytest.raises(yv.ArgumentError, match=r"no operator is named 'block\.0\.cnov'.*'block\.0\.conv'"):
        exported.to_fp16(keep=["block.0.cnov"])


def test_the_files_names_work_in_schedules_and_inside_calls(exported):
    plain = exported.schedule(preset="plain")
    assert str(plain.compute_root("node_conv2d.stencil")) == str(plain.compute_root("block.0.conv.stencil"))
    outer = yv.Graph(z=exported.function("f")(yv.input("x", X.shape), name="call"))
    found = outer.fetch("call/relu").evaluate(x=X)["call/relu"]
    np.testing.assert_array_equal(found, exported.inspect(x=X)["block.0.act"])


def test_modules_and_lines_survive_rewrites(exported):
    for graph in (exported.optimize().graph, exported.quantize([{"x": X}]).optimize().graph):
        conv = graph.engine.lookup.node("node_conv2d", "test")
        assert (conv.source.module, conv.source.line.number) == ("block.0.conv", 6)


def test_a_saved_file_keeps_modules_lines_and_the_first_files_names(exported, tmp_path):
    exported.quantize([{"x": X}]).save(tmp_path / "int8.onnx")
    graph = yv.load(tmp_path / "int8.onnx")
    conv = graph.engine.lookup.node("node_conv2d", "test")
    assert (conv.name, conv.source.module, str(conv.source.line)) == (
        "block.0.conv",
        "block.0.conv",
        "net.py:6",
    )
    assert graph.inspect(x=X)["add"].name == "block.0.add"


def test_nothing_saved_holds_an_absolute_path(exported, tmp_path):
    built = yv.Graph(y=yv.input("x", (2, 4)).dense(4).relu())
    for graph, line, path in ((exported, "net.py:6", "/home/ada"), (built, "test_naming.py:", __file__)):
        for name in ("g.svg", "g.html", "g.onnx"):
            graph.save(tmp_path / name)
            assert path.encode() not in (tmp_path / name).read_bytes()
        assert line in (tmp_path / "g.svg").read_text()
        assert path.encode() not in pickle.dumps(graph)


def test_the_builder_remembers_the_line():
    hidden = yv.input("x", (2, 4)).dense(4)
    graph = yv.Graph(y=hidden.relu() * 2)
    first, second, _ = (node.source.line for node in graph.engine.nodes)
    assert (first.file, first.text) == ("test_naming.py", 'hidden = yv.input("x", (2, 4)).dense(4)')
    assert second.number == first.number + 1


def test_torchscript_scopes_become_module_paths():
    steps = [
        ("Relu", "/features/features.0/features.0.1/Relu"),
        ("Tanh", "/encoder/layer.3/output/Tanh"),
        ("Abs", "/encoder/layer.3/Abs"),
        ("Neg", "/Neg"),
    ]
    tensors = ["x", *(f"{name}_output_0" for _, name in steps[:-1]), "y"]
    nodes = [helper.make_node(kind, [tensors[i]], [tensors[i + 1]], n) for i, (kind, n) in enumerate(steps)]
    graph = yv.load(model_of(nodes))
    assert names_of(graph) == ["features.0.1", "encoder.layer.3.output", "encoder.layer.3.abs", "negate"]
    np.testing.assert_array_equal(graph.inspect(x=X)[tensors[1]], np.maximum(X, 0))


def test_names_from_litert_for_pytorch_become_module_paths():
    scope = "pkg.nets.Net/torch.nn.modules.container.Sequential_layer1/pkg.nets.Block_0"
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], f"{scope}/torch.nn.modules.conv.Conv2d_conv1;3"),
        helper.make_node("Add", ["a", "x"], ["y"], f"{scope};"),
    ]
    assert names_of(yv.load(model_of(nodes, w=(2, 2, 1, 1)))) == ["layer1.0.conv1", "layer1.0.add"]


def test_tensorflow_names_are_short_and_true(models):
    graph = yv.load(models / "resnet8_f32.tflite")
    assert names_of(graph)[:6] == [
        f"model/{name}" for name in ("conv2d", "activation", "conv2d_1", "activation_1", "conv2d_2", "add")
    ]
    assert max(map(len, graph.engine.value_names.values())) < 30
    (name,) = graph.inputs
    seen = graph.inspect({name: RANDOM.uniform(0, 255, (1, 32, 32, 3))})
    assert np.min(seen["model/conv2d"]) < 0
    long_name = graph.engine.nodes[0].source.file_name
    assert len(long_name) == 173
    assert seen[long_name].name == seen["model/activation/Relu"].name == "model/activation"
