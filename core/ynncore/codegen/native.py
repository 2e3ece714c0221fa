"""LLVM IR to object code, and object code to a callable address, through numba's llvmlite."""

from __future__ import annotations

import ctypes
import os
import re
import signal
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.target.cpu import Target

_LIBRARY_CALLS = ("memset", "memcpy", "memmove")
_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(frozen=True)
class ObjectCode:
    """`imports` are the C library's functions that the code calls."""

    data: bytes
    imports: tuple[str, ...]


@dataclass(frozen=True)
class NativeFunction:
    """Machine code that stays loaded for as long as this object lives."""

    address: int
    engine: Any


@contextmanager
def _llvm() -> Iterator[Any]:
    """llvmlite, with interrupts put off: one in its wrappers could leave a lock held or free twice."""
    interrupts: list[Any] = []
    handler = (
        signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    )
    try:
        if callable(handler):
            signal.signal(signal.SIGINT, lambda _, frame: interrupts.append(frame))
        with _lock:
            yield _binding()
    finally:
        if callable(handler):
            signal.signal(signal.SIGINT, handler)
            if interrupts:
                handler(signal.SIGINT, interrupts[0])


@cache
def _binding() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def _machine(target: Target) -> Any:
    binding = _binding()
    if target.triple != binding.get_process_triple():
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    # What the CPU's name implies counts only where the features agree: a virtual machine may hide some.
    hidden = [f"-{name}" for name in ("avx512f", "avx2", "avx") if not target.has(name)]
    features = ",".join([*hidden, *(f"+{name}" for name in sorted(target.features))])
    relocation = "static" if target.is_x86 else "default"
    return binding.Target.from_triple(target.triple).create_target_machine(
        target.cpu, features, opt=2, reloc=relocation, codemodel="jitdefault", jit=True
    )


@cache
def _emit_to_memory() -> Any:
    """llvmlite's code generator, without the lock that llvmlite takes round every call."""
    signature = ctypes.CFUNCTYPE(*[ctypes.c_void_p] * 3, ctypes.c_int, ctypes.c_void_p)
    return signature(("LLVMPY_TargetMachineEmitToMemory", _binding().ffi.lib))


class Module:
    """Parsed IR with an LLVM context and a target machine of its own.

    Those are what LLVM needs to work on several modules at once, so any thread may call `generate`.
    """

    def __init__(self, text: str, target: Target) -> None:
        declared = re.findall(r"^declare [^@\n]*@\"?([\w.]+)", text, re.MULTILINE)
        self._imports = tuple(name for name in declared if not name.startswith("llvm."))
        with _llvm() as binding:
            self.machine, context = _machine(target), binding.create_context()
            self.parsed = binding.parse_assembly(text, context)
            # The garbage collector might free the context before its module.
            self._free = weakref.finalize(self, _close, self.parsed, context, self.machine)
            self._free.atexit = False
            self.parsed.triple, self.parsed.data_layout = target.triple, str(self.machine.target_data)
            self.parsed.verify()
            self._emit = _emit_to_memory()
        self._buffer: int | None = None
        self._message = ctypes.c_char_p()

    def generate(self) -> None:
        """The slow part. It is one native call, which holds neither the GIL nor any other lock."""
        self._buffer = self._emit(self.machine, self.parsed, True, ctypes.byref(self._message))

    def take_code(self) -> ObjectCode:
        """What `generate` made. This frees the module."""
        if not self._buffer:
            raise UnsupportedError(f"LLVM cannot generate code for this CPU: {self._message.value!r}.")
        with _llvm() as binding:
            library = binding.ffi.lib
            buffer = ctypes.cast(self._buffer, binding.ffi.LLVMMemoryBufferRef)
            data = ctypes.string_at(
                library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
            )
            library.LLVMPY_DisposeMemoryBuffer(buffer)
            self._buffer = None
            self._free()
        return ObjectCode(data, self._imports)


def _close(*parts: Any) -> None:
    for part in parts:
        part.close()


def compile_object(text: str, target: Target) -> ObjectCode:
    module = Module(text, target)
    module.generate()
    return module.take_code()


def assembly(text: str, target: Target) -> str:
    module = Module(text, target)
    with _llvm():
        return str(module.machine.emit_assembly(module.parsed))


@cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def load(code: ObjectCode, entry: str, target: Target) -> NativeFunction:
    with _llvm() as binding:
        for name in (*code.imports, *_LIBRARY_CALLS):
            # LLVM would end the process over a symbol that it cannot find.
            if not hasattr(c_library(), name):
                raise UnsupportedError(f"a kernel calls {name}(), which this system's C library lacks.")
            binding.add_symbol(name, ctypes.cast(c_library()[name], ctypes.c_void_p).value)
        empty = binding.parse_assembly("")
        engine = binding.create_mcjit_compiler(empty, _machine(target))
        # Left in, it would be compiled, which brings all of LLVM's code generator into memory.
        engine.remove_module(empty)
        empty.close()
        engine.add_object_file(binding.ObjectFileRef.from_data(code.data))
        engine.finalize_object()
        return NativeFunction(engine.get_function_address(entry), engine)
