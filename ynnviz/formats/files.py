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


def read_beside(model_path: Path | None, location: str, offset: int, length: int, subject: str) -> bytes:
    """Part of a file in the model's folder. `subject` starts each error, and says whose weights are where."""
    if model_path is None:
        raise FormatError(f"{subject}, and a model in memory has no folder to look in. Load it by its path.")
    if length > MAX_FILE_BYTES:
        raise FormatError(f"{subject}. They take {length} bytes, and the limit is {MAX_FILE_BYTES}.")
    if "\0" in location:
        raise FormatError(f"{subject}, which does not describe a file.")
    try:
        file: Path = (model_path.parent / location).resolve()
        # Download caches link both the model and its weights into one store, which counts as its folder.
        if not any(map(file.is_relative_to, (model_path.parent.resolve(), model_path.resolve().parent))):
            raise FormatError(f"{subject}, which is outside the model's folder. Move the file beside it.")
        if not file.is_file():
            raise FormatError(f"{subject}, which is missing. Put that file in '{model_path.parent}'.")
        if (size := file.stat().st_size) < offset + length:
            raise FormatError(
                f"{subject}, which is truncated or a Git LFS pointer: it has {size} bytes, "
                f"and they end at byte {offset + length}. Download it again."
            )
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(length)
    except (OSError, RuntimeError) as error:
        raise FormatError(f"{subject}, which cannot be read: {error}.") from None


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
