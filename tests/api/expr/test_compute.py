import math
import pickle

import numpy as np
import onnxruntime
import pytest

import ynnviz as yv
from tests.api.expr.both_ways import check, normal
from tests.api.expr.user_convolution import convolve

E = yv.expr
A = normal(5, 9)


@pytest.fixture(params=[5, "N"])
def x(request):
    return yv.input("x", (request.param, 9))


def test_stencil_with_constant_weights(x):
    w = yv.constant([0.25, -2.0])
    y = yv.compute((x.shape[0] - 1, 9), lambda i, j: w[0] * x[i, j] + w[-1] * x[i + 1, j])
    check(y, 0.25 * A[:-1] - 2 * A[1:], x=A)


def test_sizes_mix_with_indices(x):
    n = x.shape[0]
    y = yv.compute(x.shape, lambda i, j: x[n - 1 - i, j] / n + (n > i + 2) + i * 0.5 + x[-1, 0])
    i = np.arange(5)[:, None]
    check(y, A[::-1] / 5 + (i + 2 < 5) + i * 0.5 + A[-1, 0], x=A)


@pytest.mark.parametrize("inline_padding", [False, True])
@pytest.mark.parametrize("shape", [(2, 9, 7, 5), ("N", "H", "W", 5)])
def test_convolution_matches_the_built_in_one(shape, inline_padding):
    x, w, data = yv.input("x", shape), normal(6, 3, 3, 5), normal(2, 9, 7, 5, seed=1)
    check(convolve(x, yv.constant(w), inline_padding), x.conv2d(w, padding="same").numpy(x=data), x=data)


def test_an_elementwise_operator_fuses_with_its_neighbours():
    x = yv.input("x", (5, 9))
    hidden = x.dense(16, name="head")
    y = yv.compute(hidden.shape, lambda i, j: hidden[i, j] * E.tanh(hidden[i, j]), name="mine").relu(
        name="act"
    )
    records = yv.Graph(y=y).compile(threads=1).profile(x=A).kernels
    assert [[node.name for node in stage.nodes] for k in records for stage in k.stages] == [
        ["head", "mine", "act"]
    ]


def test_functions_match_numpy():
    x, positive = yv.input("x", 45), np.abs(A.ravel()) + 0.1
    names = [
        "abs",
        "floor",
        "ceil",
        "trunc",
        "sqrt",
        "cbrt",
        "exp",
        "expm1",
        "log",
        "log1p",
        "sin",
        "cos",
        "tanh",
        "sign",
        "isnan",
        "isinf",
        "isfinite",
    ]
    ours = [getattr(E, name) for name in names] + [getattr(np, name) for name in names] + [E.erf, E.sigmoid]
    theirs = [getattr(np, name) for name in names] * 2 + [
        np.vectorize(math.erf),
        lambda v: 1 / (1 + np.exp(-v)),
    ]
    both = [
        lambda v: v**3,
        lambda v: v**-1.5,
        lambda v: 2**v,
        lambda v: v % 0.75,
        lambda v: np.float32(2) - v,
    ]
    both += [lambda v: np.maximum(v, 1), lambda v: np.float64(1) >= v, lambda v: np.arctan2(v, -1)]
    y = yv.compute(45, lambda i: [f(x[i]).astype("float32") for f in ours + both])
    check(yv.stack(y), np.stack([f(positive) for f in theirs + both]), x=positive)


def test_types_follow_the_operands():
    small, half, wide = (yv.input(dtype, 3, dtype) for dtype in ("int8", "float16", "float64"))
    k = yv.reduce_axis(3)
    cases = {
        "int64": [lambda i: i, lambda i: 2, lambda i: small[i] + i, lambda i: (i > 0) + (i > 1)],
        "int8": [lambda i: small[i] * 2, lambda i: E.cast(half[i], "int8")],
        "int32": [lambda i: E.sum(small[k], k)],
        "float32": [lambda i: i / 2, lambda i: half[i], lambda i: small[i] * 0.5, lambda i: E.exp(1)],
        "float64": [lambda i: wide[i] + half[i]],
        "bool": [lambda i: i == 1, lambda i: E.any(small[k] > i, k)],
    }
    for dtype, functions in cases.items():
        assert [yv.compute(3, f).dtype for f in functions] == [dtype] * len(functions)
    assert yv.compute(3, lambda i: half[i] * 2, dtype="float16").dtype == np.float16
    assert yv.compute((), lambda: 0.1, dtype="float64").numpy() == 0.1


def test_equality_of_indices_is_elementwise():
    check(yv.compute((3, 3), lambda i, j: E.select(i == j, 1.0, 0.0)), np.eye(3))


def test_select_reads_only_the_chosen_arm():
    a, b = yv.input("a", "N"), yv.input("b", "M")
    n = a.shape[0]
    joined = yv.compute(n + b.shape[0], lambda i: E.select(i < n, a[i], b[i - n]))
    shifted = yv.compute(n, lambda i: E.select(i == 0, -1, a[i - 1]))
    check([joined, shifted], [[1, 2, 3, 4, 5], [-1, 1, 2]], a=[1, 2, 3], b=[4, 5])


def test_extents_may_depend_on_indices_and_data(x):
    lengths = yv.input("lengths", x.shape[:1], "int32")

    def sums(i):
        k, upto = yv.reduce_axis(lengths[i]), yv.reduce_axis(i + 1)
        inner = yv.reduce_axis(upto, i + 1)
        return E.sum(x[i, k], k), E.sum(x[inner, 0], (upto, inner))

    counts = [0, 9, 3, -2, 1]
    ragged = [A[i, : max(n, 0)].sum() for i, n in enumerate(counts)]
    y = yv.compute(x.shape[:1], sums)
    check(y, [ragged, np.cumsum(A[:, 0] * np.arange(1, 6))], x=A, lengths=counts)
    for run in (yv.Graph(y=y[0]).evaluate, yv.Graph(y=y[0]).compile().run):
        with pytest.raises(yv.RunError, match="an index of 'x' is outside its axis of size 9"):
            run(x=A, lengths=[0, 10, 0, 0, 0])


def test_indices_from_data_are_checked_by_the_kernel():
    table, picks = yv.constant([10.0, 20.0, 30.0]), yv.input("picks", 2, "int32")
    y = yv.compute(2, lambda i: table[picks[i]], name="lookup")
    check(y, [30, 10], picks=[-1, 0])
    with pytest.raises(yv.RunError, match=r"lookup.*out of range"):
        yv.Graph(y=y).compile().run(picks=[0, 3])


def test_a_repeated_reduction_is_computed_once(x):
    k = yv.reduce_axis(9)

    def softmax(i, j):
        peak = E.max(x[i, k], k)
        return E.exp(x[i, j] - peak) / E.sum(E.exp(x[i, k] - peak), k)

    y = yv.compute(x.shape, softmax)
    check(y, np.exp(A) / np.exp(A).sum(1, keepdims=True), x=A)
    assert [stage.slot.rank for stage in y.value.producer.operator.definitions] == [1, 1, 2]


def test_long_chains_of_choices_stay_quick():
    x, picks = yv.input("x", 6), yv.input("picks", 6, "int32")

    def iterated(start):
        def element(i):
            z = start(i)
            for _ in range(28):
                z = E.select(z < 2, z + 0.25, z - 1)
            return z

        return yv.compute(6, element)

    expected = np.array([[0, 0, 1, 2, 3, 4], [5, 4, 3, 2, 1, 0]])
    for _ in range(28):
        expected = np.where(expected < 2, expected + 0.25, expected - 1)
    starts = (lambda i: E.select(i > 0, x[i - 1], 0), lambda i: x[picks[i]])
    check(list(map(iterated, starts)), expected, x=np.arange(6), picks=np.arange(6)[::-1])


def test_the_deepest_expressions_compile_in_a_chain():
    y = yv.input("x", (5, 9))
    for _ in range(3):
        y = yv.compute(y.shape, lambda i, j, y=y: sum(y[i, j].abs() / 96 for _ in range(96)))
    check(y, abs(A), x=A)


def test_axes_that_look_alike_stay_distinct():
    x, first, second = yv.input("x", (5, 5)), yv.reduce_axis(5), yv.reduce_axis(5)
    y = yv.compute(5, lambda k: E.sum(x[k, first] * x[first, second], (first, second)))
    check(y, (A[:, :5] @ A[:, :5]).sum(1), x=A[:, :5])


def test_running_a_cell_again_gives_an_equal_operator(x):
    def define():
        k = yv.reduce_axis(9)
        return yv.compute(x.shape[:1], lambda i: E.sum(x[i, k], k))

    assert define().value.producer.operator == define().value.producer.operator


def test_quantized_tensors_read_as_real_numbers():
    q = yv.input("x", (5, 9)).quantize(0.05, 3)
    check(yv.compute((9, 5), lambda j, i: q[i, j] * 2), 2 * q.dequantize().numpy(x=A).T, x=A)


def test_it_draws_saves_and_pickles(x, tmp_path):
    graph = yv.Graph(y=yv.compute((x.shape[0], 8), lambda i, j: x[i, j] - x[i, j + 1]))
    assert "x[i, j] - x[i, j + 1]" in graph.draw().svg
    graph.save(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"x": A})[0], -np.diff(A))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(graph)).evaluate(x=A)["y"], -np.diff(A))


K = yv.reduce_axis(9)


def _deep(x, i, j):
    return sum(x[i, j] * float(n) for n in range(2000))


@pytest.mark.parametrize(
    ("element", "message"),
    [
        (lambda x, i, j: x[i, j] if x[i, j] > 0 else 0, r"`0.0 < x\[i, j\]`.*Python's `if`.*yv.expr.select"),
        (lambda x, i, j: max(i, j), "yv.expr.minimum and maximum"),
        (lambda x, i, j: math.exp(x[i, j]), "not a Python number. Use the functions in yv.expr"),
        (lambda x, i, j: A[i, j], "yv.constant"),
        (lambda x, i, j: [1, 2][i], "yv.constant"),
        (lambda x, i, j: x[i], "takes 2 indices"),
        (lambda x, i, j: x[i, :], "no slices"),
        (lambda x, i, j: x[i / 2, j], "not an integer. Divide with //"),
        (lambda x, i, j: x[i, K], "nothing reduces over it"),
        (lambda x, i, j: E.sum(x[i, j], j), "must come from yv.reduce_axis"),
        (lambda x, i, j: E.select(x[i, j], 1, 0), "not bool"),
        (lambda x, i, j: x, "a whole tensor"),
        (lambda x, i, j: x * i, "a whole tensor"),
        (lambda x, i, j: None, "must return an element"),
        (_deep, "the limit is"),
        (lambda x, i, j: E.sum(_deep(x, i, K), K), "the limit is"),
        (lambda x, i, j: 1 if _deep(x, i, j) else 0, "a long expression"),
    ],
)
def test_mistakes_name_their_remedy(element, message):
    x = yv.input("x", (5, 9))
    with pytest.raises(yv.Error, match=message):
        yv.compute(x.shape, lambda i, j: element(x, i, j))
    assert isinstance(x[0, 0], yv.Tensor)


def test_the_function_must_fit_the_shape():
    with pytest.raises(yv.ArgumentError, match="compute 'c': the function must take 2 indices"):
        yv.compute((2, 3), lambda i: i, name="c")


def test_a_size_that_no_input_has_is_refused():
    with pytest.raises(yv.Error, match="M"):
        yv.compute("M", lambda i: i).numpy()
    k = yv.reduce_axis("M")
    with pytest.raises(yv.Error, match="M"):
        yv.Graph(y=yv.compute((), lambda: E.sum(k, k))).compile().run()


def test_a_tensor_with_no_axes_is_an_element():
    x, scale = yv.input("x", 2), yv.input("scale", ())
    check(yv.compute(2, lambda i: scale * x[i] + x[i] / scale), [2.5, 5], x=[1, 2], scale=2)
