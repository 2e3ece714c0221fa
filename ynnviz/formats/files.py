"""Reading a model's file, and writing files so that a failure never leaves half of one."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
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
    write_files({path: [data]})


def write_files(contents: Mapping[str | os.PathLike[str], Iterable[bytes]]) -> None:
    """As `write_file`, for files that belong together. None is replaced until all are written."""
    drafts: dict[str | os.PathLike[str], tuple[Path, Path]] = {}
    try:
        for path, pieces in contents.items():
            given = Path(path).expanduser()
            if given.exists() and not given.is_file():
                with given.open("wb") as stream:  # A pipe or a device must stay, and a folder refuses.
                    stream.writelines(pieces)
                continue
            target = Path(os.path.realpath(given))
            draft = target.with_name(f".ynnviz-{secrets.token_hex(8)}.tmp")
            drafts[path] = draft, target
            _write_draft(draft, target, pieces)
        for path in drafts:
            Path.replace(*drafts[path])
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise FormatError(
            f"cannot write '{os.fspath(path)}': {reason}. Name a writable file in a folder that exists."
        ) from None
    finally:
        for draft, _ in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _write_draft(draft: Path, target: Path, pieces: Iterable[bytes]) -> None:
    exists = os.path.lexists(target)
    if exists:
        target.open("ab").close()  # Renaming alone would replace a read-only file.
    with draft.open("xb") as file:
        if exists:
            shutil.copymode(target, draft)
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
