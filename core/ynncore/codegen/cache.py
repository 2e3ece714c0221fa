"""The kernel cache: loaded functions in this process, and object code on disk.

The disk cache is disposable. An entry that is missing, damaged or unwritable only costs a compile.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from ynncore.codegen import native
from ynncore.codegen.native import Function, ObjectCode
from ynncore.target.cpu import Target

MAX_DISK_BYTES = 256 << 20
_MAX_LOADED = 512
_SUFFIX = ".kernel"

counts: Counter[str] = Counter()
"""How many functions this process has "compiled", "read" from disk and "reused" from memory."""
_loaded: OrderedDict[str, Function] = OrderedDict()


def folder() -> Path:
    chosen = os.environ.get("YNNVIZ_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else user_cache_path("ynnviz")


@cache
def _environment(target: Target) -> bytes:
    """Everything besides a kernel's structure that its code depends on."""
    digest = hashlib.sha256(repr((target.triple, target.cpu, sorted(target.features))).encode())
    digest.update(f"{version('numba')} {version('llvmlite')} {sys.version_info[:2]}".encode())
    engine = Path(__file__).parent.parent
    for path in sorted(
        path for part in ("ir", "target", "codegen") for path in (engine / part).rglob("*.py")
    ):
        digest.update(path.read_bytes())
    return digest.digest()


def function_for(key: str, entry: str, target: Target, source: Callable[[], str]) -> Function:
    """The function for `key`, compiled from the LLVM IR that `source` gives only if no cache has it."""
    name = hashlib.sha256(_environment(target) + key.encode()).hexdigest()
    if (function := _loaded.pop(name, None)) is not None:
        counts["reused"] += 1
    else:
        path = folder() / f"{name}{_SUFFIX}"
        code = _read(path)
        counts["read" if code else "compiled"] += 1
        if code is None:
            code = native.compile_object(source(), target)
            _write(path, code)
        function = native.load(code, entry, target)
    _loaded[name] = function
    if len(_loaded) > _MAX_LOADED:
        _loaded.popitem(last=False)
    return function


def _checksum(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _read(path: Path) -> ObjectCode | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if stored[:32] != _checksum(path, stored[32:]):
        return None
    imports, _, data = stored[32:].partition(b"\n")
    return ObjectCode(data, tuple(imports.decode().split()))


def _write(path: Path, code: ObjectCode) -> None:
    contents = " ".join(code.imports).encode() + b"\n" + code.data
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if counts["compiled"] % 256 == 1:
            trim(MAX_DISK_BYTES)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete=False) as file:
            file.write(_checksum(path, contents) + contents)
        os.replace(file.name, path)


def trim(limit_bytes: int = 0) -> int:
    """Delete the oldest entries beyond the limit, and return the bytes freed."""
    entries = []
    for path in folder().glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            entries.append((path.stat().st_mtime, path.stat().st_size, path))
    kept = freed = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > limit_bytes:
            path.unlink(missing_ok=True)
            freed += size
    return freed
