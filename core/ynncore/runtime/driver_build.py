"""Getting the driver's machine code: from the kernel cache, or else from numba.

numba compiles it in a process of its own. That overlaps with scheduling, keeps numba's memory out of the
notebook, and lets an interrupt stop it without leaving numba half imported.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from ynncore.codegen.cache import function_for, holds
from ynncore.codegen.native import Function
from ynncore.errors import UnsupportedError
from ynncore.runtime.tables import DATA_FIELD
from ynncore.target.cpu import host

_ENTRY = "drive"
# numba imports SciPy wherever it finds it, which takes time and is of no use to the driver.
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[1:]
sys.modules["scipy"] = None
from ynncore.runtime.driver import llvm_text
print("\\0" + llvm_text({_ENTRY!r}) + "\\0", flush=True)
"""
_built: list[Function] = []


@cache
def _key() -> str:
    sources = [Path(__file__).with_name(f"{name}.py") for name in ("driver", "intrinsics", "tables")]
    numba = find_spec("numba")
    if numba is None or numba.origin is None:
        raise UnsupportedError("compiling needs numba, which is not installed. Run: pip install numba")
    sources.append(Path(numba.origin).with_name("_version.py"))
    return f"driver {DATA_FIELD} {hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()}"


def _start() -> subprocess.Popen[bytes]:
    """The user's settings for numba, such as NUMBA_DISABLE_JIT, are meant for their own code."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            env=settings | {"NUMBA_CPU_NAME": "generic"},
        )
    except OSError as error:
        raise UnsupportedError(
            f"the first compile starts {sys.executable!r}, but could not: {error}."
        ) from None


def _text(child: subprocess.Popen[bytes]) -> str:
    output, errors = child.communicate()
    match output.split(b"\0"):
        case [_, text, _]:
            return text.decode()
    detail = errors.decode(errors="replace").strip().rpartition("\n")[2]
    raise UnsupportedError(f"numba could not compile the driver (exit status {child.returncode}): {detail}")


def _compile_now() -> str:
    with _child() as child:
        return _text(child)


@contextmanager
def _child() -> Iterator[subprocess.Popen[bytes]]:
    with _start() as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def building_meanwhile() -> Iterator[None]:
    """Has the driver compiled while the block runs, if no cache holds it."""
    if _built or holds(_key(), host()):
        yield
        return
    with _child() as child:
        yield
        _built.append(function_for(_key(), _ENTRY, host(), partial(_text, child)))


def driver() -> Function:
    if not _built:
        _built.append(function_for(_key(), _ENTRY, host(), _compile_now))
    return _built[0]
