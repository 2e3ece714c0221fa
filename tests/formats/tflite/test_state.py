"""Variables, branches, loops and recurrent layers, over several runs against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import ynnviz as yv
from tests.formats.tflite.writer import ModelWriter

random = np.random.default_rng(0)


def real(*shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def assert_runs_match(engine, writer, *runs, atol=1e-5):
    """The first run starts from the variables' own values, and each later one is fed the state before it."""
    graph, resolver = yv.load(writer.bytes()), OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=writer.bytes(), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    run, state = engine(graph.engine), {}
    for arrays in runs:
        for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        results = run(dict(zip(graph.inputs, arrays, strict=False)) | state)
        for details in interpreter.get_output_details():
            expected = interpreter.get_tensor(details["index"])
            np.testing.assert_allclose(results[details["name"]], expected, atol=atol, strict=True)
        state = {name: results[f"{name}:next"] for name in graph.inputs if f"{name}:next" in results}
    return graph


def initializer(writer, *variables):
    writer.begin_subgraph()
    for container, name, value in variables:
        writer.operator("ASSIGN_VARIABLE", [writer.handle(name, container), writer.constant(value)], [])


def test_variables_start_from_their_initializer_and_containers_keep_them_apart(engine):
    writer = ModelWriter()
    x = writer.input((2,), name="x")
    writer.operator("CALL_ONCE", [], [], CallOnceOptions={"initSubgraphIndex": 1})
    for container in "ab":
        handle = writer.handle("total", container)
        total = writer.apply("ADD", writer.apply("READ_VARIABLE", handle), x, shape=(2,), AddOptions={})
        writer.operator("ASSIGN_VARIABLE", [handle, total], [])
        writer.graph.outputs.append(total)
    initializer(writer, ("a", "total", real(2)), ("b", "total", real(2)))
    graph = assert_runs_match(engine, writer, [real(2)], [real(2)])
    assert list(graph.inputs) == ["x", "a/total", "b/total"]


def exp_or_negate(known=None):
    writer = ModelWriter()
    flag = writer.input((1,), np.bool_) if known is None else writer.constant(np.array([known]))
    options = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
    writer.operator("IF", [flag, writer.input((3,))], [writer.output((3,))], IfOptions=options)
    for kind in ("EXP", "NEG"):
        writer.begin_subgraph()
        writer.operator(kind, [writer.input((3,))], [writer.output((3,))])
    return writer


@pytest.mark.parametrize("known", [None, True, False])
def test_a_branch(engine, known):
    writer = exp_or_negate(known)
    flags = [[np.array([True])], [np.array([False])]] if known is None else [[]]
    graph = assert_runs_match(engine, writer, *([*flag, real(3)] for flag in flags))
    assert [node.operator.label for node in graph.engine.nodes] == [
        {None: "if", True: "exp", False: "negate"}[known]
    ]


def counter(kind="ADD"):
    """A count that a branch with no outputs raises."""
    writer = ModelWriter()
    flag = writer.input((1,), np.bool_, "flag")
    writer.operator("CALL_ONCE", [], [], CallOnceOptions={"initSubgraphIndex": 3})
    writer.operator("IF", [flag], [], IfOptions={"thenSubgraphIndex": 1, "elseSubgraphIndex": 2})
    writer.operator("READ_VARIABLE", [writer.handle("count")], [writer.output((1,), name="y")])
    writer.begin_subgraph()
    handle = writer.handle("count")
    old, one = writer.apply("READ_VARIABLE", handle, shape=(1,)), np.float32([1])
    new = writer.apply(
        kind, old, one, shape=(1,), **({"AddOptions": {}} if kind == "ADD" else {"custom": b""})
    )
    writer.operator("ASSIGN_VARIABLE", [handle, new], [])
    writer.begin_subgraph()
    initializer(writer, ("", "count", np.float32([10])))
    return writer


def test_a_branch_with_no_outputs_still_writes_its_variables(engine):
    assert_runs_match(engine, counter(), *([np.array([flag])] for flag in (True, False, True)))


def test_a_variable_that_an_unknown_operator_writes_is_not_read_as_it_was():
    with pytest.raises(yv.UnsupportedError, match=r"IF.*Mystery"):
        yv.load(counter("Mystery").bytes()).evaluate(flag=[True])


def loop_over_rows():
    writer = ModelWriter()

    def state(declare):
        return [declare((), np.int32), declare((), np.int32), declare((4, 2)), declare((-1, 2))]

    count, rows = writer.input((), np.int32), writer.input((4, 2))
    writer.operator("CALL_ONCE", [], [], CallOnceOptions={"initSubgraphIndex": 3})
    start, handle = (
        [writer.constant(np.int32(0)), count, rows, writer.constant(real(1, 2))],
        writer.handle("v"),
    )
    results = [*state(writer.output), writer.tensor()]
    options = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}
    writer.operator("WHILE", [*start, handle], results, WhileOptions=options)
    writer.operator("READ_VARIABLE", [handle], [writer.output((1, 2))])
    resources = [writer.graph.tensors[results[-1]]]

    writer.begin_subgraph()
    i, count, _, _, handle = *state(writer.input), writer.input(())
    writer.operator("LESS", [i, count], [writer.output((), np.bool_)])
    resources.append(writer.graph.tensors[handle])

    writer.begin_subgraph()
    i, count, rows, seen, handle = *state(writer.input), writer.input(())
    begin = writer.apply("PACK", i, np.int32(0), shape=(2,), dtype=np.int32, PackOptions={"valuesCount": 2})
    row = writer.apply("SLICE", rows, begin, np.int32([1, -1]), shape=(1, 2))
    old = writer.apply("READ_VARIABLE", handle, shape=(1, 2))
    writer.operator(
        "ASSIGN_VARIABLE", [handle, writer.apply("ADD", old, row, shape=(1, 2), AddOptions={})], []
    )
    longer = writer.apply("CONCATENATION", seen, row, shape=(-1, 2), ConcatenationOptions={})
    after = writer.apply("ADD", i, np.int32(1), dtype=np.int32, AddOptions={})
    writer.graph.outputs = [after, count, rows, longer, handle]
    for tensor in (*resources, writer.graph.tensors[handle]):
        tensor.type = schema.TensorType.RESOURCE
    initializer(writer, ("", "v", real(1, 2)))
    return writer


@pytest.mark.parametrize("steps", [0, 3])
def test_a_loop_that_reads_rows_grows_a_tensor_and_writes_a_variable(engine, steps):
    assert_runs_match(engine, loop_over_rows(), *([np.int32(steps), real(4, 2)] for _ in range(2)))


def variable(writer, shape, **declared):
    index = writer.tensor(shape, **declared)
    writer.graph.tensors[index].isVariable = True
    return index


def lstm_weights(writer, coupled=False, peepholes=False, hybrid=False):
    def stored(*shape):
        if hybrid and len(shape) == 2:
            return writer.constant(random.integers(-127, 128, shape, np.int8), scale=0.005)
        return writer.constant(real(*shape))

    def gates(count, *shape):
        return [-1 if coupled and not gate else stored(*shape) for gate in range(count)]

    return [*gates(4, 5, 3), *gates(4, 5, 5), *(gates(3, 5) if peepholes else [-1] * 3), *gates(4, 5), -1, -1]


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({}, {}),
        ({"timeMajor": True, "cellClip": 0.3}, {"peepholes": True}),
        ({"fusedActivationFunction": 1}, {"coupled": True, "peepholes": True}),
        ({}, {"hybrid": True}),
    ],
)
def test_a_sequence_lstm(engine, options, form):
    writer, runs = sequence_lstm(options, form), ([real(2, 4, 3)], [real(2, 4, 3)])
    assert_runs_match(engine, writer, *runs, atol=0.02 if "hybrid" in form else 1e-5)


def sequence_lstm(options, form):
    writer, batch = ModelWriter(), 4 if options.get("timeMajor") else 2
    operands = [
        writer.input((2, 4, 3)),
        *lstm_weights(writer, **form),
        *(variable(writer, (batch, 5)) for _ in "hc"),
    ]
    writer.operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [*operands, -1, -1, -1, -1],
        [writer.output((2, 4, 5))],
        UnidirectionalSequenceLSTMOptions={"fusedActivationFunction": 4, **options},
    )
    return writer


def test_an_int8_sequence_lstm(engine):
    writer, hidden = ModelWriter(), {"dtype": np.int8, "scale": 1 / 128}
    x = writer.input((1, 4, 3), np.int8, scale=1 / 128)
    shapes = [(5, 3)] * 4 + [(5, 5)] * 4
    weights = [writer.constant(random.integers(-127, 128, shape, np.int8), scale=1 / 128) for shape in shapes]
    biases = [writer.constant(random.integers(-9000, 9000, 5, np.int32), scale=2.0**-14) for _ in range(4)]
    states = variable(writer, (1, 5), **hidden), variable(writer, (1, 5), dtype=np.int16, scale=2.0**-11)
    writer.operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *weights, -1, -1, -1, *biases, -1, -1, *states, -1, -1, -1, -1],
        [writer.output((1, 4, 5), **hidden)],
        UnidirectionalSequenceLSTMOptions={"fusedActivationFunction": 4},
    )
    writer.graph.operators[0].intermediates = [writer.tensor((0,), **hidden) for _ in range(5)]
    assert_runs_match(
        engine, writer, *([random.integers(-128, 128, (1, 4, 3), np.int8)] for _ in "ab"), atol=2
    )


@pytest.mark.parametrize("merged", [False, True])
def test_a_bidirectional_lstm(engine, merged):
    writer = ModelWriter()
    operands = [writer.input((2, 4, 3)), *lstm_weights(writer), *lstm_weights(writer)]
    # LiteRT misplaces the merged results of a batch-major layer's later entries, so that one is time-major.
    operands += [*(variable(writer, (4 if merged else 2, 5)) for _ in range(4)), *[-1] * 9]
    options = {"fusedActivationFunction": 4, "mergeOutputs": merged, "timeMajor": merged}
    results = [writer.output((2, 4, 10))] if merged else [writer.output((2, 4, 5)) for _ in "fb"]
    writer.operator(
        "BIDIRECTIONAL_SEQUENCE_LSTM", operands, results, BidirectionalSequenceLSTMOptions=options
    )
    assert_runs_match(engine, writer, [real(2, 4, 3)], [real(2, 4, 3)])


@pytest.mark.parametrize(
    ("kind", "options", "shape"),
    [
        ("LSTM", "LSTMOptions", (2,)),
        ("RNN", "RNNOptions", (2,)),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNNOptions", (2, 4)),
    ],
)
def test_other_recurrent_layers(engine, kind, options, shape):
    writer = ModelWriter()
    x = writer.input((*shape, 3))
    if kind == "LSTM":
        others = [*lstm_weights(writer), variable(writer, (2, 5)), variable(writer, (2, 5))]
    else:
        others = [
            *(writer.constant(real(*sizes)) for sizes in ((5, 3), (5, 5), (5,))),
            variable(writer, (2, 5)),
        ]
    writer.operator(
        kind, [x, *others], [writer.output((*shape, 5))], **{options: {"fusedActivationFunction": 4}}
    )
    assert_runs_match(engine, writer, [real(*shape, 3)], [real(*shape, 3)])


def test_a_recurrent_state_follows_the_batch_size():
    writer = ModelWriter()
    operands = [
        writer.input((1, 4, 3), name="x"),
        *lstm_weights(writer),
        *(variable(writer, (1, 5)) for _ in "hc"),
    ]
    options = {"UnidirectionalSequenceLSTMOptions": {"fusedActivationFunction": 4}}
    writer.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [writer.output((1, 4, 5), name="y")], **options)
    batch, single = real(3, 4, 3), yv.load(writer.bytes())
    results = yv.load(writer.bytes(), shapes={"x": ("N", 4, 3)}).compile().run(x=batch)["y"]
    np.testing.assert_allclose(results[2:], single.evaluate(x=batch[2:])["y"], atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "is_normalized", "options", "form"),
    [
        ((2, 4), False, {"projClip": 0.4}, {"peepholes": True}),
        ((4, 2), True, {"timeMajor": True, "cellClip": 0.5}, {"coupled": True}),
        ((2,), True, {}, {}),
    ],
)
def test_an_lstm_with_a_projection_and_layer_normalization(engine, shape, is_normalized, options, form):
    writer = ModelWriter()
    operands = [writer.input((*shape, 3)), *lstm_weights(writer, **form)[:-2]]
    operands += [
        writer.constant(real(5, 5)),
        writer.constant(real(5)),
        *(variable(writer, (2, 5)) for _ in "hc"),
    ]
    operands += [writer.constant(real(5)) if is_normalized and gate >= 0 else -1 for gate in operands[1:5]]
    kind, table = (
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions")
        if shape[1:]
        else ("LSTM", "LSTMOptions")
    )
    writer.operator(
        kind, operands, [writer.output((*shape, 5))], **{table: {"fusedActivationFunction": 4, **options}}
    )
    assert_runs_match(engine, writer, [real(*shape, 3)], [real(*shape, 3)], atol=1e-4)


def test_svdf(engine):
    writer = ModelWriter()
    weights = [writer.constant(real(*shape)) for shape in ((6, 3), (6, 4), (3,))]
    operands = [writer.input((2, 3)), *weights, variable(writer, (2, 24))]
    writer.operator(
        "SVDF", operands, [writer.output((2, 3))], SVDFOptions={"rank": 2, "fusedActivationFunction": 1}
    )
    assert_runs_match(engine, writer, *([real(2, 3)] for _ in range(5)))
