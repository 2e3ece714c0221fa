"""The kernel cache: loaded functions in this process, and object code on disk.

The disk cache is disposable. An entry that is missing, damaged or unwritable only costs a compile.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections import Counter, OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Self

import llvmlite
from platformdirs import user_cache_path

from ynncore.codegen import native
from ynncore.codegen.native import Function, ObjectCode
from ynncore.target.cpu import Target, usable_cores

MAX_DISK_BYTES = 256 << 20
_TRIM_ONE_IN = 512
"""Listing a full folder takes longer than compiling a kernel, so only this share of writes does it."""
_MAX_LOADED = 512
_MAX_GENERATORS = 8
_SUFFIX = ".kernel"
_ENTRIES = "[0-9a-f]" * 64 + "*" + _SUFFIX
_GENERATOR_SOURCES = ("ir/*.py", "target/*.py", "codegen/**/*.py", "schedule/kernel.py")

counts: Counter[str] = Counter()
"""How many functions this process has "compiled", "read" from disk and "reused" from memory."""
_loaded: OrderedDict[str, Function] = OrderedDict()


def folder() -> Path:
    chosen = os.environ.get("YNNVIZ_CACHE_DIR")
    return Path(os.path.expanduser(chosen)) if chosen else user_cache_path("ynnviz")


@cache
def _generator() -> bytes:
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for pattern in _GENERATOR_SOURCES:
        for path in sorted(Path(__file__).parent.parent.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.digest()


def _name(key: str, target: Target) -> str:
    """Covers the code generator and the CPU too, so an upgrade or another machine has entries of its own."""
    return hashlib.sha256(
        _generator() + repr((key, target.triple, target.cpu, sorted(target.features))).encode()
    ).hexdigest()


def holds(key: str, target: Target) -> bool:
    name = _name(key, target)
    return name in _loaded or _read(name) is not None


class Batch:
    """Functions by key. LLVM generates those that no cache has on other threads, while the caller goes on."""

    def __init__(self, entry: str, target: Target) -> None:
        self._entry, self._target = entry, target
        self._ready: dict[str, Function] = {}
        self._pending: dict[str, tuple[native.Module, Future[None]]] = {}
        self._generators = ThreadPoolExecutor(min(usable_cores(), _MAX_GENERATORS), "ynnviz-llvm")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._generators.shutdown(wait=False, cancel_futures=True)

    def request(self, key: str, source: Callable[[], str]) -> None:
        """`source` gives the function's LLVM IR, and is called only if it must be compiled."""
        name = _name(key, self._target)
        if key in self._ready or key in self._pending:
            counts["reused"] += 1
        elif (function := _loaded.pop(name, None)) is not None:
            counts["reused"] += 1
            self._ready[key] = _loaded[name] = function
        elif (code := _read(name)) is not None:
            counts["read"] += 1
            self._load(key, code)
        else:
            counts["compiled"] += 1
            module = native.Module(source(), self._target)
            self._pending[key] = module, self._generators.submit(module.generate)
        for finished in [each for each, (_, future) in self._pending.items() if future.done()]:
            self.function(finished)
        if len(self._pending) > 8 * _MAX_GENERATORS:
            self.function(next(iter(self._pending)))

    @property
    def pending(self) -> int:
        """How many functions LLVM has yet to finish."""
        return len(self._pending)

    def function(self, key: str) -> Function:
        """Waits for a function that was requested."""
        if key not in self._ready:
            module, future = self._pending.pop(key)
            future.result()
            code = module.take_code()
            _write(_name(key, self._target), code)
            self._load(key, code)
        return self._ready[key]

    def _load(self, key: str, code: ObjectCode) -> None:
        self._ready[key] = _loaded[_name(key, self._target)] = native.load(code, self._entry, self._target)
        if len(_loaded) > _MAX_LOADED:
            _loaded.popitem(last=False)


def function_for(key: str, entry: str, target: Target, source: Callable[[], str]) -> Function:
    with Batch(entry, target) as batch:
        batch.request(key, source)
        return batch.function(key)


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _read(name: str) -> ObjectCode | None:
    path, stored = folder() / f"{name}{_SUFFIX}", b""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        os.utime(path)
    if stored[:32] != _checksum(name, stored[32:]):
        return None
    imports, _, data = stored[32:].partition(b"\n")
    return ObjectCode(data, tuple(imports.decode().split()))


def _write(name: str, code: ObjectCode) -> None:
    """The entry appears whole or not at all. What a killed writer leaves is trimmed like any old entry."""
    contents = " ".join(code.imports).encode() + b"\n" + code.data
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
            path.unlink(missing_ok=True)
            freed += size
    return freed
