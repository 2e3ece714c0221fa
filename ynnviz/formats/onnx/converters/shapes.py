"""Constants, shape queries and changes of shape."""

from __future__ import annotations

import numpy as np

from ynncore.errors import ShapeError, UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, constant, scalar
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Op, Operand
from ynncore.ir.types import DType
from ynncore.ops.common.axes import show_shape
from ynncore.ops.movement.indexing import Tile
from ynncore.ops.movement.layout import Broadcast, Reshape, Transpose
from ynncore.ops.movement.shaping import DepthToSpace, ExpandDims, SpaceToDepth, Squeeze, squeeze_ones
from ynncore.ops.movement.sources import Iota, Sizes
from ynnviz.formats.folding import as_size
from ynnviz.formats.onnx.call import NodeArguments, converts


@converts("Constant")
def literal(call: NodeArguments) -> Value:
    types = {"value": None, "sparse_value": None, "value_float": np.float32, "value_floats": np.float32}
    for name, dtype in {**types, "value_int": np.int64, "value_ints": np.int64}.items():
        if (value := call.attribute(name)) is not None:
            return constant(np.asarray(value, dtype))
    raise UnsupportedError("only numeric constants are supported.")


@converts("ConstantOfShape")
def constant_of_shape(call: NodeArguments) -> Value:
    return Broadcast(call.sizes("input"))(constant(call.attribute("value", np.float32(0)).reshape(())))


@converts("Identity")
def identity(call: NodeArguments) -> Value:
    return call.x


@converts("Dropout")
def dropout(call: NodeArguments) -> list[Value]:
    if any(call.numbers("training_mode")) and call.numbers("ratio") != (0,):
        raise UnsupportedError("training mode is not supported. Export the model for inference.")
    return [call.x, Broadcast(call.x.shape)(scalar(1, DType.BOOL if call.opset >= 10 else call.x.dtype))]


@converts("Shape")
def shape(call: NodeArguments) -> Value:
    return Sizes(call.x.shape[call.attribute("start") : call.attribute("end")])()


@converts("Size")
def size(call: NodeArguments) -> Value:
    return Sizes((build.product(call.x.shape),), scalar=True)()


@converts("Reshape")
def reshape(call: NodeArguments) -> Value:
    x, wanted = call.x, call.sizes("shape")
    if not call.attribute("allowzero"):
        if 0 in wanted[x.rank :]:
            raise ShapeError(f"a 0 in {show_shape(wanted)} copies a size that {x} does not have.")
        wanted = tuple(x.shape[axis] if size == 0 else size for axis, size in enumerate(wanted))
        _require_no_copies(x, wanted)
    return Reshape(call.input_shapes.reshape_target(x, wanted))(x)


def _require_no_copies(x: Value, wanted: tuple[Dim, ...]) -> None:
    """A computed size that turns out to be 0 copies x's own. Mostly the count of elements shows that."""
    for axis, (size, own) in enumerate(zip(wanted, x.shape, strict=False)):
        if isinstance(size, Expr) and size is not own:
            others = [0 if other == -1 else other for other in (*wanted[:axis], *wanted[axis + 1 :])]
            require(
                (size > 0) | build.equal(own, 0) | (build.const(build.product(others)) > 0),
                f"a 0 in {show_shape(wanted)} copies a size of {x}. Fix it at 0 with yv.load(..., shapes=).",
            )


@converts("Flatten")
def flatten(call: NodeArguments) -> Value:
    return flattened(call.x, call.attribute("axis"))


def flattened(x: Value, axis: int) -> Value:
    """x as a matrix, whose columns are the axes from `axis` on."""
    require(-x.rank <= axis <= x.rank, f"axis {axis} is out of range for {x}.")
    return Reshape((build.product(x.shape[:axis]), build.product(x.shape[axis:])))(x)


@converts("Squeeze")
def squeeze(call: NodeArguments) -> Value:
    axes = call.integers("axes")
    return Squeeze(axes)(call.x) if axes else squeeze_ones(call.x)


@converts("Unsqueeze")
def unsqueeze(call: NodeArguments) -> Value:
    return ExpandDims(call.integers("axes"))(call.x)


@converts("Transpose")
def transpose(call: NodeArguments) -> Value:
    return Transpose(call.attribute("perm", tuple(reversed(range(call.x.rank)))))(call.x)


@converts("Expand")
def expand(call: NodeArguments) -> Value:
    return Broadcast(call.sizes("shape"))(call.x)


@converts("Tile")
def tile(call: NodeArguments) -> Value:
    if call.opset < 6:
        raise UnsupportedError("it had another meaning before opset 6.")
    return Tile(call.sizes("repeats"))(call.x)


@converts("DepthToSpace", "SpaceToDepth")
def shuffle(call: NodeArguments) -> Value:
    operator = DepthToSpace if call.kind == "DepthToSpace" else SpaceToDepth
    return operator(call.attribute("blocksize"), True, call.choice("mode", "DCR", "CRD") == "CRD")(call.x)


@converts("Range")
def arange(call: NodeArguments) -> Value:
    dtype, (step,) = call.x.dtype, call.numbers("delta")
    require(step != 0, "delta cannot be 0.")
    if dtype.is_float:
        start, limit = (build.cast(call.elements(name)[0], DType.F64) for name in ("start", "limit"))
        count = as_size(build.apply(Op.CEIL, (limit - start) / step))
        first: Operand = start.value if isinstance(start, Const) else start
    else:
        (begin,), (end,) = call.sizes("start"), call.sizes("limit")
        first, count = begin, build.ceil_div((end - begin) * (1 if step > 0 else -1), abs(step))
    return Iota((build.dim(build.maximum(count, 0)),), dtype, first, (step,))()
