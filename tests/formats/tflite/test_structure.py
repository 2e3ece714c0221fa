"""Dynamic shapes, unknown operators, subgraphs and damaged files."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import ynnviz as yv
from tests.formats.tflite.writer import ModelWriter
from ynncore.errors import Error, FormatError, UnsupportedError
from ynncore.graph.operator import Unknown
from ynnviz.formats.load import load
from ynnviz.formats.tflite import import_tflite


def chain(*kinds):
    writer = ModelWriter()
    last = writer.input((-1, 4), name="x")
    for position, kind in enumerate(kinds, 1):
        source, last = last, (writer.output if position == len(kinds) else writer.tensor)((-1, 4))
        writer.operator(kind, [source], [last], custom=None if kind.isupper() else b"")
    return writer


def test_shape_arithmetic_folds_into_symbols(run):
    writer = ModelWriter()
    x = writer.input((-1, -1, 6, 2), name="x")
    shape, batch, height, doubled, target = (writer.tensor(dtype=np.int32) for _ in range(5))
    zero, one, two = (writer.constant(np.int32([number])) for number in range(3))
    writer.operator("SHAPE", [x], [shape])
    writer.operator(
        "STRIDED_SLICE", [shape, zero, one, one], [batch], StridedSliceOptions={"shrinkAxisMask": 1}
    )
    writer.operator("GATHER", [shape, writer.constant(np.int32(1))], [height])
    writer.operator("MUL", [height, writer.constant(np.int32(2))], [doubled])
    writer.operator("PACK", [batch, doubled, writer.constant(np.int32(-1))], [target])
    writer.operator("RESHAPE", [x, target], [writer.output(name="y")])
    writer.operator(
        "STRIDED_SLICE", [x, one, two, one], [writer.output(name="z")], StridedSliceOptions={"endMask": 1}
    )
    graph = import_tflite(writer.bytes())
    assert str(graph.outputs["y"]).replace(" ", "") in ("f32[N,2*H,6]", "f32[N,2·H,6]")
    for batch_size in (1, 3):
        array = np.arange(batch_size * 60, dtype=np.float32).reshape(-1, 5, 6, 2)
        y, z = run(graph, [array])
        np.testing.assert_array_equal(y, array.reshape(-1, 10, 6))
        np.testing.assert_array_equal(z, array[1:])


def test_unknown_operators_load_and_are_all_listed(run):
    graph = import_tflite(chain("MyOwn", "RELU", "SKIP_GRAM", "TANH").bytes())
    assert [isinstance(node.operator, Unknown) for node in graph.nodes] == [True, False, True, False]
    assert str(graph.outputs["t4"]) == "f32[N,4]"
    with pytest.raises(UnsupportedError, match=r"(?s)2 node.*custom operator MyOwn.*SKIP_GRAM"):
        run(graph, [np.zeros((1, 4))])


def test_a_custom_operator_is_not_taken_for_the_builtin_of_its_name():
    writer = ModelWriter()
    writer.operator("RELU", [writer.input((2,))], [writer.output((2,))], custom=b"")
    assert isinstance(import_tflite(writer.bytes()).nodes[0].operator, Unknown)


def test_an_npu_operator_s_scratch_tensor_is_no_damage():
    writer = ModelWriter()
    operands = [writer.constant(np.zeros(8, np.uint8)), writer.tensor((64,), np.uint8), writer.input((2,))]
    writer.operator("ethos-u", operands, [writer.output((2,))], custom=b"")
    (node,) = import_tflite(writer.bytes()).nodes
    assert "custom operator ethos-u" in node.operator.reason


@pytest.mark.parametrize(
    ("file", "reason"), [("w.bin", None), ("gone.bin", "missing"), ("../w.bin", "outside")]
)
def test_external_buffers(tmp_path, file, reason):
    writer = ModelWriter()
    weights = writer.tensor((2,))
    writer.graph.tensors[weights].externalBuffer = 7
    writer.model.externalBufferGroups = [schema.ExternalBufferGroupT(name) for name in ("", file)]
    writer.model.externalBuffers = [schema.ExternalBufferT(7, 1, 4, 8, "unpacked")]
    writer.operator("ADD", [writer.input((2,), name="x"), weights], [writer.output((2,), name="y")])
    (tmp_path / "m.tflite").write_bytes(writer.bytes())
    (tmp_path / "w.bin").write_bytes(np.float32([9, 1, 2]).tobytes())
    graph = yv.load(tmp_path / "m.tflite")
    if reason is None:
        assert graph.evaluate(x=[10, 10])["y"].tolist() == [11, 12]
        graph, reason = yv.load(writer.bytes()), "Load it by its path"
    with pytest.raises(UnsupportedError, match=reason):
        graph.evaluate(x=[10, 10])


def test_an_input_of_unknown_rank_loads_and_runs_once_it_has_a_shape():
    writer = ModelWriter()
    writer.operator("SUM", [writer.input((), name="x"), writer.constant(np.int32([0]))], [writer.tensor()])
    writer.operator("TRANSPOSE", [2, writer.constant(np.int32([1, 0]))], [writer.output(name="y")])
    with pytest.raises(UnsupportedError, match=r"rank of input 'x'\. Pass shapes="):
        yv.load(writer.bytes()).evaluate(x=1)
    array = np.arange(24).reshape(2, 3, 4)
    result = yv.load(writer.bytes(), shapes={"x": ("N", 3, 4)}).evaluate(x=array)["y"]
    np.testing.assert_array_equal(result, array.sum(0).T)


def two_signatures():
    writer = ModelWriter()
    for number, (name, kind) in enumerate({"encode": "ADD", "decode": "SUB"}.items()):
        if number:
            writer.begin_subgraph()
        a, b = (writer.input((-1,), name=f"{name}_{port}:0") for port in "ab")
        y = writer.output((-1,), name=f"PartitionedCall_{number}:0")
        writer.operator(kind, [a, b], [y])
        writer.signature(name, {"second": b, "first": a}, {"result": y})
    return writer.bytes()


def test_a_signature_picks_the_subgraph_and_names_its_ports(engine):
    feeds = {"first": np.float32([5]), "second": np.float32([3])}
    graph = yv.load(two_signatures(), signature="decode", shapes={"first": (1,), "decode_b:0": (1,)})
    expected = Interpreter(model_content=two_signatures()).get_signature_runner("decode")(**feeds)
    run = engine(graph.engine)
    assert run(feeds) == run({"decode_a:0": [5], "second": [3]}) == expected == {"result": 2}
    assert np.asarray(graph.inspect(feeds)["PartitionedCall_1:0"]) == 2
    with pytest.raises(yv.ArgumentError, match="given twice"):
        run({**feeds, "decode_a:0": [5]})


def test_without_a_signature_the_main_one_s_names_work_too(engine):
    graph = yv.load(two_signatures())
    assert list(graph.inputs) == ["encode_a:0", "encode_b:0"]
    assert engine(graph.engine)({"first": [5], "second": [3]}) == {"PartitionedCall_0:0": 8}
    assert np.asarray(graph.inspect(first=[5], second=[3])["result"]) == 8
    with pytest.raises(yv.ArgumentError, match=r"no signature 'serve'.*'encode', 'decode'"):
        yv.load(two_signatures(), signature="serve")


def test_repeated_and_empty_names_stay_distinct(run):
    writer = ModelWriter()
    a, b = writer.input((1,), name="dup"), writer.input((1,), name="dup")
    writer.operator("SUB", [a, b], [writer.output((1,), name="")])
    graph = import_tflite(writer.bytes())
    assert list(graph.inputs) == ["dup", "dup_1"]
    assert run(graph, [[5], [3]])[0] == 2


def composite(inner):
    writer = ModelWriter()
    options = {"StableHLOCompositeOptions": {"name": "negate", "decompositionSubgraphIndex": inner}}
    writer.operator("STABLEHLO_COMPOSITE", [writer.input((2,))], [writer.output((2,), name="y")], **options)
    writer.begin_subgraph()
    writer.operator("NEG", [writer.input((2,))], [writer.output((2,))])
    return writer.bytes()


def test_a_composite_runs_its_subgraph(run):
    assert run(import_tflite(composite(1)), [[1, -2]])[0].tolist() == [-1, 2]


def test_a_composite_that_calls_itself_is_refused():
    with pytest.raises(FormatError, match="cyclic") as caught:
        import_tflite(composite(0))
    assert len(str(caught.value)) < 200


def test_a_variable_becomes_an_input_and_an_output(run):
    writer = ModelWriter()
    handle, old, total = writer.tensor(), writer.tensor((2,)), writer.output((2,), name="y")
    writer.operator("VAR_HANDLE", [], [handle], VarHandleOptions={"sharedName": "total"})
    writer.operator("READ_VARIABLE", [handle], [old])
    writer.operator("ADD", [writer.input((2,), name="x"), old], [total])
    writer.operator("ASSIGN_VARIABLE", [handle, total], [])
    graph = import_tflite(writer.bytes())
    assert (list(graph.inputs), list(graph.outputs)) == (["x", "total"], ["y", "total:next"])
    assert run(graph, [[1, 2], [10, 20]])[1].tolist() == [11, 22]


def test_a_long_chain_needs_no_recursion():
    assert len(import_tflite(chain(*["NEG"] * 1500).bytes()).nodes) == 1500


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: setattr(graph.operators[0], "inputs", [2]), "cyclic: .* its own output"),
        (lambda graph: setattr(graph.operators[0], "inputs", [9]), "tensor 9, but has 3"),
        (
            lambda graph: setattr(graph.operators[0], "inputs", []),
            "RELU 't1' is malformed: input 0 is missing",
        ),
        (lambda graph: setattr(graph.operators[0], "outputs", [2]), "defined twice"),
        (lambda graph: setattr(graph.operators[0], "opcodeIndex", 7), "operator code 7"),
        (lambda graph: setattr(graph, "inputs", []), "no input, constant or result"),
        (lambda graph: setattr(graph, "outputs", []), "no outputs"),
        (lambda graph: setattr(graph.tensors[0], "buffer", 5), "buffer 5"),
        (lambda graph: setattr(graph.tensors[0], "shape", [2**30, 2**30]), "limit is 2147483647 elements"),
        (lambda graph: setattr(graph.tensors[0], "shapeSignature", [2**30, 2**30]), "limit is 2147483647"),
    ],
)
def test_damage_is_named(damage, message):
    writer = chain("RELU", "TANH")
    damage(writer.graph)
    with pytest.raises(FormatError, match=message):
        load(writer.bytes())


def test_a_constant_larger_than_its_buffer_is_refused():
    writer = ModelWriter()
    weights = writer.constant(np.zeros(4, np.float32), "w")
    writer.graph.tensors[weights].shape = [2**30]
    writer.operator("NEG", [weights], [writer.output()])
    with pytest.raises(FormatError, match="'w' needs 4294967296 bytes, but has 16"):
        load(writer.bytes())


@pytest.mark.parametrize(
    "wrong", [{"scale": -1.0}, {"scale": np.nan}, {"scale": 1.0, "zero_point": 300}, {"scale": [1, 2]}]
)
def test_wrong_quantization_is_refused(wrong):
    writer = ModelWriter()
    writer.operator("DEQUANTIZE", [writer.input((3,), np.int8, "q", **wrong)], [writer.output()])
    with pytest.raises(FormatError, match="'q' has wrong quantization"):
        load(writer.bytes())


@pytest.mark.parametrize("name", ["resnet8_int8", "face_full_sparse"])
def test_truncated_files_say_so(models, name):
    content = (models / f"{name}.tflite").read_bytes()
    for length in (8, 40, 1000, len(content) // 2, len(content) - 200):
        with pytest.raises(FormatError, match="truncated"):
            load(content[:length])


def test_changed_bytes_load_or_raise_our_errors():
    writer, random = ModelWriter(), np.random.default_rng(0)
    x, y = writer.input((-1, 4, 4, 2), np.int8, scale=0.1), writer.tensor((-1, 4, 4, 2), np.int8, scale=0.1)
    weights = writer.constant(np.ones((1, 2, 2, 2), np.int8), scale=[1, 2], axis=3)
    writer.operator(
        "DEPTHWISE_CONV_2D", [x, weights], [y], DepthwiseConv2DOptions={"strideW": 1, "strideH": 1}
    )
    writer.operator(
        "RESHAPE", [y, writer.constant(np.int32([-1, 8]))], [writer.output((-1, 8), np.int8, scale=0.1)]
    )
    content, refused = writer.bytes(), 0
    for position in range(len(content)):
        changed = bytearray(content)
        changed[position] = random.integers(256)
        try:
            import_tflite(bytes(changed))
        except Error:
            refused += 1
    assert 0 < refused < len(content)
