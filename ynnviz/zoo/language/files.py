"""A published model's files, in a folder or on Hugging Face."""

from __future__ import annotations

import json
from os import PathLike
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16, by which safetensors asks for it.
import numpy as np

from ynncore.errors import ArgumentError, FormatError, UnsupportedError
from ynncore.ir.types import Data
from ynncore.text import quoted
from ynnviz.zoo.hub import download_if_present

_WEIGHTS = "model.safetensors"
_FLOATS = ("F64", "F32", "F16", "BF16")


class ModelFiles:
    def __init__(self, source: str | PathLike[str]) -> None:
        if not isinstance(source, str | PathLike):
            raise ArgumentError(f"give a model's name on Hugging Face or its folder, not {source!r:.80}.")
        self.name, path = str(source), Path(source).expanduser()
        self._folder = path if path.is_dir() else None
        is_name = isinstance(source, str) and source.count("/") <= 1 and source[:1].isalnum()
        if self._folder is None and (path.exists() or not is_name):
            raise FormatError(f"'{source}' is neither a folder nor a name such as 'owner/model'.")

    def find(self, file: str, ask_hub: bool = True) -> Path | None:
        if self._folder is None:
            return download_if_present(self.name, file, ask_hub)
        return self._folder / file if (self._folder / file).is_file() else None

    def path(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise FormatError(f"'{self.name}' has no {file}.")
        return path

    def settings(self, file: str) -> dict[str, Any]:
        try:
            content = json.loads(self.path(file).read_bytes())
        except FormatError:
            raise
        except (OSError, ValueError, RecursionError) as error:
            raise FormatError(f"cannot read {file} of '{self.name}': {error}") from None
        if not isinstance(content, dict):
            raise FormatError(f"{file} of '{self.name}' is not a table of settings.")
        return content

    def weight_files(self) -> list[Path]:
        index = f"{_WEIGHTS}.index.json"
        if not self.find(index, ask_hub=False):
            if whole := self.find(_WEIGHTS):
                return [whole]
            if not self.find(index):
                raise FormatError(f"'{self.name}' has no {_WEIGHTS}. Weights are read from no other format.")
        places = self.settings(index).get("weight_map")
        if not isinstance(places, dict) or any(Path(str(file)).name != file for file in places.values()):
            raise FormatError(f"{index} of '{self.name}' must name, for each tensor, a file beside it.")
        return [self.path(file) for file in sorted(set(places.values()))]


class Tensors:
    """A checkpoint's tensors, each read when it is taken."""

    def __init__(self, files: ModelFiles) -> None:
        from safetensors import SafetensorError, safe_open

        self._name = files.name
        self._left: dict[str, Any] = {}
        for path in files.weight_files():
            try:
                file: Any = safe_open(path, "numpy")
            except (SafetensorError, OSError) as error:
                raise FormatError(f"cannot read '{path}' ({error}). Download it again.") from None
            self._left |= dict.fromkeys(file.keys(), file)

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def take(self, key: str, *shape: int) -> Data:
        if (file := self._left.pop(key, None)) is None:
            raise FormatError(f"the weights of '{self._name}' have no tensor '{key}'.")
        header = file.get_slice(key)
        if header.get_dtype() not in _FLOATS:
            raise UnsupportedError(f"'{key}' is stored as {header.get_dtype()}. Start from the float model.")
        if tuple(header.get_shape()) != shape:
            raise FormatError(f"'{key}' is {header.get_shape()}, but config.json makes it {list(shape)}.")
        return np.asarray(file.get_tensor(key), np.float32)

    def require_all_taken(self, *ignored_endings: str) -> None:
        if left := [key for key in self._left if not key.endswith(ignored_endings)]:
            raise UnsupportedError(
                f"'{self._name}' has weights that a Llama of its config.json lacks: {quoted(left, most=3)}."
            )
