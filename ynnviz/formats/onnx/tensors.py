"""Element types, and tensors stored in the model or beside it."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from ynncore.errors import DTypeError, FormatError, UnsupportedError
from ynncore.graph.limits import MAX_SPARSE_ELEMENTS, check_shape
from ynncore.graph.node import TensorType
from ynncore.graph.spill import spill
from ynncore.ir.types import Data, DType
from ynnviz.formats.files import read_beside
from ynnviz.formats.onnx.versions import upgrade_for_type


def element_type(code: int) -> DType:
    try:
        return DType.of(helper.tensor_dtype_to_np_dtype(code))
    except (KeyError, DTypeError):
        if advice := upgrade_for_type(code):
            raise UnsupportedError(f"the installed onnx lacks the element type {code}.{advice}") from None
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise UnsupportedError(f"tensors of type {name} are not supported.") from None


def type_proto(type_: TensorType) -> TypeProto:
    """A size that is not fixed is named by its text."""
    shape = [size if isinstance(size, int) else str(size) for size in type_.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type_.dtype.numpy), shape)


def read_tensor(tensor: TensorProto | SparseTensorProto, model_path: Path | None) -> Data:
    """The tensor's contents, which share no memory with the model. External ones are spilled."""
    if isinstance(tensor, SparseTensorProto):
        return _densify(tensor, model_path)
    dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
    if min(shape, default=0) < 0:
        raise FormatError(f"tensor '{tensor.name}' has a negative size: {list(shape)}.")
    check_shape(f"tensor '{tensor.name}'", shape)
    if tensor.data_location == TensorProto.EXTERNAL:
        content = _read_external(tensor, (math.prod(shape) * dtype.bits + 7) // 8, model_path)
        if dtype.bits >= 8:
            return spill(np.frombuffer(content, dtype.numpy).reshape(shape))
        narrow = TensorProto(name=tensor.name, data_type=tensor.data_type, dims=shape, raw_data=content)
        return spill(numpy_helper.to_array(narrow))
    try:
        return numpy_helper.to_array(tensor)
    except ValueError as error:
        raise FormatError(
            f"tensor '{tensor.name}' of {dtype}{list(shape)} is truncated or corrupt: {error}."
        ) from None


def _densify(tensor: SparseTensorProto, model_path: Path | None) -> Data:
    check_shape(f"sparse tensor '{tensor.values.name}'", tensor.dims)
    if math.prod(tensor.dims) > MAX_SPARSE_ELEMENTS:
        raise FormatError(
            f"sparse tensor '{tensor.values.name}' is {list(tensor.dims)}, "
            f"and the limit is {MAX_SPARSE_ELEMENTS} elements."
        )
    values, indices = read_tensor(tensor.values, model_path), read_tensor(tensor.indices, model_path)
    try:
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, dense.shape)] = values
    except (ValueError, IndexError, TypeError) as error:
        raise FormatError(f"sparse tensor '{tensor.values.name}' is corrupt: {error}") from None
    return dense


def _read_external(tensor: TensorProto, length: int, model_path: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = entries.get("location", ""), entries.get("offset", "0")
    subject = f"the external weights of '{tensor.name}' are in '{location}'"
    if not offset.isdecimal() or entries.get("length", str(length)) != str(length):
        raise FormatError(f"{subject}, but {entries} does not describe the {length} bytes that they take.")
    return read_beside(model_path, location, int(offset), length, subject)
