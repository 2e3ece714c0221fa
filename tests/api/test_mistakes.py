import inspect

import numpy as np
import pytest

from ynncore.errors import ArgumentError, DTypeError, Error, ShapeError
from ynnviz.api.tensor import tensor
from ynnviz.api.tensor.tensor import Tensor

X = tensor.input("x", (1, 32, 32, 3))
METHODS = {name: f for name, f in inspect.getmembers(Tensor, inspect.isfunction) if name[0] != "_"}
MAKERS = ("input", "constant", "iota", "concatenate", "stack", "where", "minimum", "maximum", "matmul")
ODD_VALUES = [
    None,
    "a",
    -1,
    0,
    2,
    2.5,
    np.nan,
    np.inf,
    10**400,
    1j,
    True,
    (),
    (2, 2),
    [[1], [1, 2]],
    {},
    object(),
]
ODD_VALUES += [np.zeros((0, 3)), np.ones(3), np.array(2), X, tensor.input("n", "N").shape[0], ["a", None]]


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (
            lambda: X.conv2d(np.ones((16, 3, 3, 4)), name="stem"),
            ShapeError,
            "conv2d 'stem': input f32[1,32,32,3] has 3 channels, but filter f32[16,3,3,4] expects 4. "
            "Filters are laid out [out, height, width, in].",
        ),
        (lambda: X.conv2d(8, 3, stride=0, name="a"), ArgumentError, "conv2d 'a': stride must be 1 or more"),
        (
            lambda: X.conv2d(8, 3, strides=2),
            ArgumentError,
            "The parameters are: filters, kernel, bias, stride",
        ),
        (lambda: X.conv2d(np.ones((2, 1, 1, 3)), np.ones(2)), ArgumentError, "Give a bias as bias="),
        (lambda: X.conv2d(8), ArgumentError, "as in conv2d(8, 3)"),
        (lambda: X.conv2d(8, 3, padding="full"), ArgumentError, "one of 'same', 'valid'"),
        (lambda: X.dense(10**10), ArgumentError, "that can be seeded"),
        (lambda: X.astype("int8").dense(3), DTypeError, "seeded weights are floats"),
        (lambda: X + np.ones(4), ShapeError, "add: shapes [1,32,32,3] and [4] do not broadcast"),
        (lambda: X * X.astype("float16"), DTypeError, "types f32 and f16"),
        (lambda: X.astype("uint8") + 300, DTypeError, "uint8 cannot hold"),
        (lambda: X.reshape(-1, -1), ShapeError, "could stand for any size"),
        (lambda: X.reshape(5, -1), ShapeError, "3072 elements"),
        (lambda: X.reshape("N", -1), ShapeError, "no symbolic size named 'N'"),
        (lambda: X.expand_dims((0, 0)), ShapeError, "twice"),
        (lambda: X.expand_dims(range(5)), ShapeError, "at most 8 axes"),
        (lambda: X.split(5, 1), ShapeError, "do not split into 5"),
        (lambda: X[1], ShapeError, "index 1 is out of range for axis 0"),
        (lambda: X.gather([3], -1), ShapeError, "index 3 is out of range for axis 3"),
        (lambda: X[X > 0], DTypeError, "use yv.where"),
        (lambda: bool(X > 0), DTypeError, "Use yv.where"),
        (lambda: np.asarray(X), DTypeError, "NumPy cannot read it"),
        (lambda: tensor.input("x", (None, 3)), ArgumentError, "a name such as 'N'"),
    ],
)
def test_messages(mistake, kind, message):
    with pytest.raises(kind) as caught:
        mistake()
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "name", [*sorted(METHODS.keys() - {"numpy"}), *MAKERS, "__getitem__", "__add__", "__rpow__", "__lt__"]
)
def test_any_argument_gives_a_tensor_or_an_error_of_ours(name):
    usable = {"layer": lambda x, *others: x.relu()}
    usable |= {"name": "y", "shape": (2, 2), "tensors": [X], "positions": tensor.iota(X.shape), "kernel": 2}
    usable |= dict.fromkeys(("scale", "bias", "mean", "variance"), np.ones(3)) | {"cos": [1], "sin": [0]}
    for x in (X, tensor.input("i", (), "int8"), tensor.input("e", ("N", 0, "C"), "bool")):
        function = getattr(tensor if name in MAKERS else x, name)
        parameters = [p for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]
        for parameter in parameters:
            for value in ODD_VALUES:
                given = {p.name: usable.get(p.name, 2) for p in parameters if p.default is p.empty}
                given[parameter.name] = value
                leading = [p for p in parameters if p.kind != p.KEYWORD_ONLY]
                starred = [given.pop(p.name, p.default) for p in leading]
                try:
                    result = function(*starred, **given)
                except Error as error:
                    assert str(error).endswith("."), (parameter, value)
                else:
                    assert isinstance(result[0] if isinstance(result, list | tuple) else result, Tensor)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_has_an_example(name):
    assert ">>>" in METHODS[name].__doc__
