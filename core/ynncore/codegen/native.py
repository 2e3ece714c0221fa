"""LLVM IR to object code, and object code to a callable address, through numba's llvmlite."""

from __future__ import annotations

import ctypes
import re
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.target.cpu import Target

_llvm = threading.RLock()
_LIBRARY_CALLS = ("memset", "memcpy", "memmove")


@dataclass(frozen=True)
class ObjectCode:
    """`imports` are the C library's functions that the code calls."""

    data: bytes
    imports: tuple[str, ...]


@dataclass(frozen=True)
class Function:
    """Machine code that stays loaded for as long as this object lives."""

    address: int
    engine: Any


@cache
def _binding() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def _new_machine(target: Target) -> Any:
    features = ",".join(f"+{feature}" for feature in sorted(target.features))
    # What the CPU's name implies counts only where the features agree: a virtual machine may hide some.
    hidden = [f"-{f}" for f in ("avx512f", "avx2", "avx") if target.is_x86 and f not in target.features]
    return (
        _binding()
        .Target.from_triple(target.triple)
        .create_target_machine(
            target.cpu,
            ",".join([*hidden, features]).strip(","),
            2,
            "static" if target.is_x86 else "default",
            "jitdefault",
            jit=True,
        )
    )


_machine = cache(_new_machine)


def _parse(text: str, target: Target) -> Any:
    module = _binding().parse_assembly(text, _binding().create_context())
    module.triple, module.data_layout = target.triple, str(_machine(target).target_data)
    module.verify()
    return module


def compile_object(text: str, target: Target) -> ObjectCode:
    with _llvm:
        data = _machine(target).emit_object(_parse(text, target))
    declared = re.findall(r"^declare [^@\n]*@\"?([\w.]+)", text, re.MULTILINE)
    return ObjectCode(data, tuple(name for name in declared if not name.startswith("llvm.")))


def assembly(text: str, target: Target) -> str:
    with _llvm:
        return str(_machine(target).emit_assembly(_parse(text, target)))


@cache
def c_library() -> ctypes.CDLL:
    import os

    return ctypes.CDLL("ucrtbase" if os.name == "nt" else None)


def load(code: ObjectCode, entry: str, target: Target) -> Function:
    binding = _binding()
    with _llvm:
        for name in (*code.imports, *_LIBRARY_CALLS):
            # LLVM would end the process over a symbol that it cannot find.
            if not hasattr(c_library(), name):
                raise UnsupportedError(f"a kernel calls {name}(), which this system's C library lacks.")
            binding.add_symbol(name, ctypes.cast(c_library()[name], ctypes.c_void_p).value)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _new_machine(target))
        engine.add_object_file(binding.ObjectFileRef.from_data(code.data))
        engine.finalize_object()
        return Function(engine.get_function_address(entry), engine)
