"""The folder that keeps machine code and the scheduler's conclusions between processes.

It is disposable. An entry that is missing, damaged or unwritable only costs making it again.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import llvmlite

from ynncore.ir.expr import NAMED_SIZES, NamedSize
from ynncore.target.cpu import Target

T = TypeVar("T")

MAX_DISK_BYTES = 256 << 20
_TRIM_ONE_IN = 512
"""Listing a full folder takes longer than compiling a kernel, so only this share of writes does it."""
_SUFFIX = ".kernel"
_ENTRIES = "[0-9a-f]" * 64 + "*" + _SUFFIX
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


def remembered(key: str, target: Target, make: Callable[[], T]) -> T:
    """What `make` gives, which is called only if no process has stored it under this key."""
    name = name_of(key, target)
    if (contents := read(name)) is not None:
        result: T = _Reader(io.BytesIO(contents)).load()
        return result
    result = make()
    _Writer(stored := io.BytesIO()).dump(result)
    write(name, stored.getvalue())
    return result


class _Writer(pickle.Pickler):
    """A named size rests on all those before it, and is in the graph anyway, so only its name is stored."""

    def persistent_id(self, item: object) -> str | None:
        return item.name if isinstance(item, NamedSize) else None


class _Reader(pickle.Unpickler):
    def persistent_load(self, name: str) -> NamedSize:
        return NAMED_SIZES[name]


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def read(name: str) -> bytes | None:
    path, stored = folder() / f"{name}{_SUFFIX}", b""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        os.utime(path)
    return stored[32:] if stored[:32] == _checksum(name, stored[32:]) else None


def write(name: str, contents: bytes) -> None:
    """The entry appears whole or not at all. What a killed writer leaves is trimmed like any old entry."""
    draft = folder() / f"{name}.{os.urandom(8).hex()}{_SUFFIX}"
    with contextlib.suppress(OSError):
        draft.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(name, contents) + contents)
            draft.replace(draft.with_name(f"{name}{_SUFFIX}"))
        finally:
            draft.unlink(missing_ok=True)
        if int(name, 16) % _TRIM_ONE_IN == 0:
            trim(MAX_DISK_BYTES)


def entries() -> list[tuple[Path, int]]:
    """Each file of the disk cache and its bytes, the most recently used first."""
    found = []
    for path in folder().glob(_ENTRIES):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            found.append((status.st_mtime, path, status.st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def trim(limit_bytes: int = 0) -> int:
    """Delete the least recently used entries beyond the limit, and return the bytes freed."""
    kept = freed = 0
    for path, size in entries():
        kept += size
        if kept > limit_bytes or not size:
            with contextlib.suppress(OSError):  # on Windows, another process may have it open
                path.unlink()
                freed += size
    return freed
