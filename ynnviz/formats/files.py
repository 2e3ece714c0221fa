"""Reading a model's file, and writing files so that a failure never leaves half of one."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

from ynncore.errors import FormatError
from ynncore.graph.limits import MAX_FILE_BYTES


def read_model(path: Path) -> bytes:
    try:
        if path.is_file():
            if (size := path.stat().st_size) > MAX_FILE_BYTES:
                raise FormatError(
                    f"'{path}' has {size} bytes, and the limit for a model is {MAX_FILE_BYTES}."
                )
            return path.read_bytes()
        if path.exists():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise FormatError(f"'{path}' is {kind}. Name an .onnx or .tflite file.")
    except OSError as error:
        raise FormatError(f"cannot read '{path}': {error.strerror}.") from None
    raise FormatError(f"'{path}' does not exist: there is no such file as '{path.absolute()}'.")


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Make `data` the contents of `path`, or else leave whatever is there untouched.

    `~` is expanded and symbolic links are followed. An existing file keeps its permissions.
    """
    try:
        given = Path(path).expanduser()
        if given.exists() and not given.is_file():
            given.write_bytes(data)  # A pipe or a device must not be replaced, and a folder refuses.
        else:
            _replace(Path(os.path.realpath(given)), data)
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise FormatError(
            f"cannot write '{os.fspath(path)}': {reason}. Name a writable file in a folder that exists."
        ) from None


def _replace(target: Path, data: bytes) -> None:
    exists = os.path.lexists(target)
    if exists:
        target.open("ab").close()  # Renaming alone would replace a read-only file.
    draft = target.with_name(f".ynnviz-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if exists:
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
