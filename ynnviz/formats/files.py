"""Writing files so that a failure never leaves half of one."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

from ynncore.errors import FormatError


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
