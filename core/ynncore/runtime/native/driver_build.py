"""Getting the driver's machine code: from the kernel cache, or else from numba.

numba compiles it in a process of its own. That overlaps with scheduling, keeps numba's memory out of the
notebook, and lets an interrupt stop it without leaving numba half imported.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ynncore import codegen
from ynncore.codegen.cache import function_for, holds
from ynncore.codegen.native import NativeFunction
from ynncore.errors import UnsupportedError
from ynncore.runtime.native.tables import DATA_FIELD
from ynncore.target.cpu import host

Tick = Callable[[], None]
"""Called a few times a second during a wait."""

_ENTRY = "drive"
# numba imports SciPy wherever it finds it, which takes time and is of no use to the driver.
# Nor does so brief a process gain from collecting its garbage, on the way or at the end.
_PROGRAM = f"""
import gc, os, sys
gc.disable()
sys.path[:] = sys.argv[1:]
sys.modules["scipy"] = None
from ynncore.runtime.native.driver import llvm_text
print("\\0" + llvm_text({_ENTRY!r}) + "\\0", flush=True)
os._exit(0)
"""
_built: list[NativeFunction] = []


@cache
def _key() -> str:
    sources = [Path(__file__).with_name(f"{name}.py") for name in ("driver", "intrinsics", "tables")]
    sources.append(Path(codegen.__file__).with_name("clock.py"))
    numba = find_spec("numba")
    if numba is None or numba.origin is None:
        raise UnsupportedError("compiling needs numba, which is not installed. Run: pip install numba")
    sources.append(Path(numba.origin).with_name("_version.py"))
    return f"driver {DATA_FIELD} {hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()}"


@contextmanager
def _child() -> Iterator[subprocess.Popen[bytes]]:
    """The user's settings for numba, such as NUMBA_DISABLE_JIT, are meant for their own code."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    try:
        child = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=settings | {"NUMBA_CPU_NAME": "generic"},
        )
    except OSError as error:
        raise UnsupportedError(
            f"the first compile starts {sys.executable!r}, but could not: {error}."
        ) from None
    with child:
        try:
            yield child
        finally:
            child.kill()


def _text(child: subprocess.Popen[bytes], tick: Tick) -> str:
    while True:
        with suppress(subprocess.TimeoutExpired):
            output, errors = child.communicate(timeout=0.2)
            break
        tick()
    match output.split(b"\0"):
        case [_, text, _]:
            return text.decode()
    detail = errors.decode(errors="replace").strip().rpartition("\n")[2]
    raise UnsupportedError(f"numba could not compile the driver (exit status {child.returncode}): {detail}")


@contextmanager
def building_meanwhile() -> Iterator[Callable[[Tick], None]]:
    """Starts numba if no cache holds the driver, and gives a function that waits for the result."""
    with ExitStack() as stack:
        child = None if _built or holds(_key(), host()) else stack.enter_context(_child())

        def wait(tick: Tick) -> None:
            def source() -> str:
                return _text(child or stack.enter_context(_child()), tick)

            if not _built:
                _built.append(function_for(_key(), _ENTRY, host(), source))

        yield wait


def driver() -> NativeFunction:
    with building_meanwhile() as wait:
        wait(lambda: None)
    return _built[0]
