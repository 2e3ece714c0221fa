"""Element types."""

from __future__ import annotations

from enum import Enum
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ynncore.errors import DTypeError

Data: TypeAlias = NDArray[Any]


class DType(Enum):
    """An element type. `INDEX` is a 64-bit integer that never overflows, so it may be rearranged freely."""

    BOOL = ("bool", np.bool_, "b", 8)
    I2 = ("i2", ml_dtypes.int2, "i", 2)
    U2 = ("u2", ml_dtypes.uint2, "u", 2)
    I4 = ("i4", ml_dtypes.int4, "i", 4)
    U4 = ("u4", ml_dtypes.uint4, "u", 4)
    I8 = ("i8", np.int8, "i", 8)
    U8 = ("u8", np.uint8, "u", 8)
    I16 = ("i16", np.int16, "i", 16)
    U16 = ("u16", np.uint16, "u", 16)
    I32 = ("i32", np.int32, "i", 32)
    U32 = ("u32", np.uint32, "u", 32)
    I64 = ("i64", np.int64, "i", 64)
    U64 = ("u64", np.uint64, "u", 64)
    F8E4M3 = ("f8e4m3", ml_dtypes.float8_e4m3fn, "f", 8)
    F8E5M2 = ("f8e5m2", ml_dtypes.float8_e5m2, "f", 8)
    F16 = ("f16", np.float16, "f", 16)
    BF16 = ("bf16", ml_dtypes.bfloat16, "f", 16)
    F32 = ("f32", np.float32, "f", 32)
    F64 = ("f64", np.float64, "f", 64)
    INDEX = ("index", np.int64, "i", 64)

    def __init__(self, label: str, scalar: Any, kind: str, bits: int) -> None:
        self.label = label
        self.numpy: np.dtype[Any] = np.dtype(scalar)
        self.bits = bits
        self.bytes: int = self.numpy.itemsize
        self.is_float = kind == "f"
        self.is_integer = kind in "iu"
        self.is_signed = kind in "if"

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.label

    __repr__ = __str__

    @property
    def arithmetic(self) -> DType:
        """The type in which elements are computed: narrow floats and packed integers are storage only."""
        if self.is_float and self.bits < 32:
            return DType.F32
        if self.bits < 8:
            return DType.I8 if self.is_signed else DType.U8
        return self

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value; infinities for floats."""
        if self.is_float:
            return -np.inf, np.inf
        if self is DType.BOOL:
            return False, True
        if self.is_signed:
            return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1
        return 0, (1 << self.bits) - 1

    @staticmethod
    def of(description: Any) -> DType:
        """The type for a label such as "f32", or for anything that `numpy.dtype` takes.

        Labels count bits and NumPy's codes count bytes, so those that could be either are refused.
        """
        if isinstance(description, DType):
            return description
        if isinstance(description, str) and description in _AMBIGUOUS:
            as_bits, as_bytes = _BY_LABEL[description].numpy, np.dtype(description)
            raise DTypeError(
                f"{description!r} is ambiguous: NumPy reads it as {as_bytes}, and ynnviz prints it for "
                f"{as_bits}. Write '{as_bytes}' or '{as_bits}'."
            )
        if isinstance(description, str) and description in _BY_LABEL:
            return _BY_LABEL[description]
        try:
            return _BY_NUMPY[np.dtype(description).newbyteorder("=")]
        except (TypeError, ValueError, KeyError):
            known = ", ".join(str(dtype.numpy) for dtype in _BY_LABEL.values())
            raise DTypeError(f"{description!r} is not an element type. Use one of: {known}.") from None


_BY_LABEL = {dtype.label: dtype for dtype in DType if dtype is not DType.INDEX}
_AMBIGUOUS = ("i2", "i4", "i8", "u2", "u4", "u8")
_BY_NUMPY = {dtype.numpy: dtype for dtype in _BY_LABEL.values()}
INDEX = DType.INDEX
