"""The kernel cache: loaded functions in this process, and object code on disk."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from ynncore.codegen import native
from ynncore.codegen.native import NativeFunction, ObjectCode
from ynncore.target import disk_cache
from ynncore.target.cpu import Target, usable_cores
from ynncore.target.disk_cache import name_of

_MAX_LOADED = 512
_MAX_GENERATORS = 8

counts: Counter[str] = Counter()
"""How many functions this process has "compiled", "read" from disk and "reused" from memory."""
_loaded: OrderedDict[str, NativeFunction] = OrderedDict()


def holds(key: str, target: Target) -> bool:
    name = name_of(key, target)
    return name in _loaded or _read(name) is not None


class Batch:
    """Functions by key. LLVM generates those that no cache has on other threads, while the caller goes on."""

    def __init__(self, entry: str, target: Target) -> None:
        self._entry, self._target = entry, target
        self._ready: dict[str, NativeFunction] = {}
        self._pending: dict[str, tuple[native.Module, Future[None]]] = {}
        self._generators = ThreadPoolExecutor(min(usable_cores(), _MAX_GENERATORS), "ynnviz-llvm")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._generators.shutdown(wait=False, cancel_futures=True)

    def request(self, key: str, source: Callable[[], str]) -> None:
        """`source` gives the function's LLVM IR, and is called only if it must be compiled."""
        name = name_of(key, self._target)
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

    def function(self, key: str) -> NativeFunction:
        """Waits for a function that was requested."""
        if key not in self._ready:
            module, future = self._pending.pop(key)
            future.result()
            code = module.take_code()
            _write(name_of(key, self._target), code)
            self._load(key, code)
        return self._ready[key]

    def _load(self, key: str, code: ObjectCode) -> None:
        self._ready[key] = _loaded[name_of(key, self._target)] = native.load(code, self._entry, self._target)
        if len(_loaded) > _MAX_LOADED:
            _loaded.popitem(last=False)


def function_for(key: str, entry: str, target: Target, source: Callable[[], str]) -> NativeFunction:
    with Batch(entry, target) as batch:
        batch.request(key, source)
        return batch.function(key)


def _read(name: str) -> ObjectCode | None:
    if (contents := disk_cache.read(name)) is None:
        return None
    imports, _, data = contents.partition(b"\n")
    return ObjectCode(data, tuple(imports.decode().split()))


def _write(name: str, code: ObjectCode) -> None:
    disk_cache.write(name, " ".join(code.imports).encode() + b"\n" + code.data)
