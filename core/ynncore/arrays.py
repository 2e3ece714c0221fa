"""Whatever users give in place of a NumPy array, as one."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ynncore.errors import FormatError


def to_numpy(given: Any) -> NDArray[Any]:
    """As `np.asarray`, for every kind of PyTorch tensor too. Any failure is a ValueError or TypeError."""
    try:
        try:
            return np.asarray(given)
        except (RuntimeError, TypeError):
            return np.asarray(_without_torch(given))
    except (RuntimeError, OverflowError) as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def _without_torch(given: Any) -> Any:
    """NumPy cannot read a tensor that needs a gradient, is sparse, is on a GPU or has a narrow type."""
    if isinstance(given, list | tuple):
        return list(map(_without_torch, given))
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(given, torch.Tensor):
        return given
    tensor = given.detach().dequantize() if given.is_quantized else given.detach().to_dense()
    narrow = getattr(ml_dtypes, str(tensor.dtype).removeprefix("torch."), None)
    return tensor.numpy(force=True) if narrow is None else tensor.float().numpy(force=True).astype(narrow)


def entries_of(arrays: Mapping[str, Any]) -> Mapping[str, Any]:
    """A mapping's entries, read now. What `np.load` gives for an .npz file reads each when it is asked."""
    if type(arrays).__name__ != "NpzFile":
        return arrays
    try:
        return dict(arrays)
    except Exception as error:  # zipfile, zlib and NumPy's parser each raise their own.
        raise FormatError(
            f"the .npz file is damaged or closed ({error}). Write it again with np.savez."
        ) from None


def read_arrays(path: str | PathLike[str]) -> dict[str, NDArray[Any]] | NDArray[Any]:
    """The arrays of an .npz file by name, or the one array of an .npy file."""
    try:
        stream = Path(path).expanduser().open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        raise FormatError(f"cannot read '{path}': {getattr(error, 'strerror', None) or error}.") from None
    try:
        with stream:
            content = np.load(stream, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            members = dict(content)
    except Exception:  # zipfile, zlib and NumPy's parser each raise their own.
        raise FormatError(
            f"'{path}' is damaged, or is not an .npy or .npz file of numbers. Write it with np.savez."
        ) from None
    arrays = {name: member for name, member in members.items() if isinstance(member, np.ndarray)}
    if not arrays:
        raise FormatError(f"'{path}' is an archive that holds no array. Write it with np.savez.")
    return arrays
