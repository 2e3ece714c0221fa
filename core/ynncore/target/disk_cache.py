"""The folder that keeps machine code and the scheduler's conclusions between processes.

It is disposable. An entry that is missing, damaged or unwritable only costs making it again.
Entries are code that will be run, so nothing that another user could have written is read.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import llvmlite

from ynncore.ir.plain import from_json, to_json
from ynncore.target.cpu import Target

MAX_DISK_BYTES = 256 << 20
MAX_WEIGHT_BYTES = 2 << 30
"""Saved executables' packed weights have a limit of their own, of which one may take a third."""
_TRIM_ONE_IN = 512
"""Listing a full folder takes longer than compiling a kernel, so only this share of writes does it."""
KERNELS, WEIGHTS = ".kernel", ".weights"
_ENTRIES = "[0-9a-f]" * 64 + "*"
_ENGINE = Path(__file__).parent.parent
"""Every source file below it is part of each key, so no edit or move can leave a stale kernel in use."""


def folder() -> Path:
    if chosen := os.environ.get("YNNVIZ_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    from platformdirs import user_cache_path

    return user_cache_path("ynnviz", appauthor=False)


@cache
def _compiler(target: Target) -> bytes:
    facts = (
        llvmlite.__version__,
        target.triple,
        target.cpu,
        sorted(target.features),
        target.l1_bytes,
        target.l2_bytes,
        target.costs,
    )
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted(_ENGINE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


def name_of(key: str, target: Target) -> str:
    """Covers the compiler and the CPU too, so an upgrade or another machine has entries of its own."""
    return hashlib.sha256(_compiler(target) + key.encode()).hexdigest()


def remembered(key: str, target: Target, make: Callable[[], object]) -> Any:
    """What `make` gives, as plain data. It is called only if no process has stored that under this key."""
    name = name_of(key, target)
    if (contents := read(name)) is None:
        contents = to_json(make()).encode()
        write(name, contents)
    return from_json(contents)


def is_usable() -> bool:
    """Whether the folder is this user's alone, or is yet to be made."""
    try:
        return _is_private(folder().stat())
    except OSError:
        return True


def _is_private(status: os.stat_result) -> bool:
    """Windows keeps permissions in access lists, which by default guard a user's own folders."""
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def read(name: str) -> bytes | None:
    if not is_usable():
        return None
    path, stored = folder() / f"{name}{KERNELS}", b""
    with contextlib.suppress(OSError), path.open("rb") as file:
        if _is_private(os.fstat(file.fileno())):
            stored = file.read()
            os.utime(path)
    return stored[32:] if stored[:32] == _checksum(name, stored[32:]) else None


def write(name: str, contents: bytes) -> None:
    if _write(name, KERNELS, [_checksum(name, contents), contents]) and int(name, 16) % _TRIM_ONE_IN == 0:
        trim(MAX_DISK_BYTES)


def write_weights(name: str, parts: Sequence[memoryview]) -> bool:
    """Whether they were kept. They are too large to check as a whole, so their reader checks each part."""
    if 3 * (size := sum(part.nbytes for part in parts)) > MAX_WEIGHT_BYTES:
        return False
    trim(MAX_WEIGHT_BYTES - size, WEIGHTS)
    return _write(name, WEIGHTS, parts)


def open_weights(name: str) -> BinaryIO:
    path = folder() / f"{name}{WEIGHTS}"
    if not is_usable() or not _is_private(path.stat()):
        raise PermissionError(path)
    os.utime(path)
    return path.open("rb")


def _write(name: str, suffix: str, parts: Sequence[bytes | memoryview]) -> bool:
    """The entry appears whole or not at all. What a killed writer leaves is trimmed like any old entry."""
    if not is_usable():
        return False
    draft = folder() / f"{name}.{os.urandom(8).hex()}{suffix}"
    with contextlib.suppress(OSError):
        draft.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.touch(mode=0o600, exist_ok=False)
            with draft.open("wb") as file:
                file.writelines(parts)
            draft.replace(draft.with_name(f"{name}{suffix}"))
        finally:
            draft.unlink(missing_ok=True)
        return True
    return False


def entries(suffix: str = KERNELS) -> list[tuple[Path, int]]:
    """Each file of the disk cache and its bytes, the most recently used first."""
    found = []
    for path in folder().glob(_ENTRIES + suffix):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            found.append((status.st_mtime, path, status.st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def trim(limit_bytes: int = 0, suffix: str = KERNELS) -> int:
    """Delete the least recently used entries beyond the limit, and return the bytes freed."""
    kept = freed = 0
    for path, size in entries(suffix):
        kept += size
        if kept > limit_bytes or not size:
            with contextlib.suppress(OSError):  # on Windows, another process may have it open
                path.unlink()
                freed += size
    return freed
