import ctypes
import dataclasses
import errno
import json
import os
import shutil
from collections import Counter, OrderedDict
from pathlib import Path

import pytest

import ynncore
import ynnviz as yv
from tests.runtime.networks import (
    assert_right,
    doubling,
    noise,
    output_of,
    perceptron,
    run_python,
    start_python,
)
from ynncore.codegen import cache
from ynncore.ir import build
from ynncore.ir.expr import Symbol
from ynncore.runtime.executable import Executable
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import make_schedule
from ynncore.target import disk_cache
from ynncore.target.cpu import host
from ynnviz.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("YNNVIZ_CACHE_DIR", str(tmp_path / "kernel cache é"))
    monkeypatch.setattr(cache, "_loaded", OrderedDict())
    monkeypatch.setattr(cache, "counts", Counter())
    return disk_cache.folder()


def answer(number, target=None):
    """Calls a function that returns the number, as a new process would get it."""
    cache._loaded.clear()
    text = f"define i32 @f() {{\n ret i32 {number}\n}}"
    function = cache.function_for(str(number), "f", target or host(), lambda: text)
    return ctypes.CFUNCTYPE(ctypes.c_int)(function.address)()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, other: b"",
        lambda data, other: data[: len(data) // 2],
        lambda data, other: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data, other: other,
    ],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(folder, damage):
    answer(1)
    (path,) = folder.iterdir()
    answer(2)
    (other,) = set(folder.iterdir()) - {path}
    path.write_bytes(damage(path.read_bytes(), other.read_bytes()))
    assert (answer(1), answer(1)) == (1, 1)
    assert cache.counts == {"compiled": 3, "read": 1}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_only_costs_the_compile(folder, monkeypatch, code):
    def fail_to_write(path, mode="r", *rest, open=Path.open, **options):
        if "w" in mode:
            raise OSError(code, os.strerror(code))
        return open(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", fail_to_write)
    assert answer(3) == 3
    assert not list(folder.iterdir())


def test_a_file_in_place_of_the_folder_only_costs_the_compile(folder):
    folder.write_text("mine")
    assert answer(3) == 3
    assert folder.read_text() == "mine"


def test_an_upgrade_or_another_cpu_has_its_own_entries(folder, monkeypatch):
    answer(4)
    answer(4, dataclasses.replace(host(), cpu="generic", features=frozenset()))
    monkeypatch.setattr(disk_cache, "_compiler", lambda target: b"the next release")
    answer(4)
    assert cache.counts == {"compiled": 3}


def test_the_least_recently_used_entries_go_and_other_files_stay(folder, monkeypatch):
    for number in range(3):
        answer(number)
    (folder / "notes.kernel").write_text("mine")
    for path, _ in disk_cache.entries():
        os.utime(path, (1, 1))
    answer(0)
    monkeypatch.setattr(disk_cache, "MAX_DISK_BYTES", disk_cache.entries()[0][1] * 2.5)
    monkeypatch.setattr(disk_cache, "_TRIM_ONE_IN", 1)
    answer(3)
    assert len(disk_cache.entries()) == 2
    answer(0)
    assert cache.counts == {"compiled": 4, "read": 2}
    assert disk_cache.trim() > 0
    assert [path.name for path in folder.iterdir()] == ["notes.kernel"]


def test_a_missing_library_function_is_an_error_and_no_crash(folder):
    text = (
        "declare void @no_such_function()\ndefine void @f() {\n call void @no_such_function()\n ret void\n}"
    )
    with pytest.raises(yv.UnsupportedError, match="no_such_function"):
        cache.function_for("missing", "f", host(), lambda: text)


def test_a_runtime_keeps_its_code_when_the_cache_forgets_it(folder):
    runtime = Runtime(Executable(doubling().schedule().engine))
    cache._loaded.clear()
    disk_cache.trim()
    assert answer(5) == 5
    assert runtime.run({"x": [2]})["y"] == [4]


def test_a_schedule_from_another_cpu_gets_this_ones_code():
    graph, x = perceptron(), noise(3, 24)
    foreign = dataclasses.replace(host(), triple="riscv64-unknown-linux-gnu", cpu="generic-rv64")
    schedule = make_schedule(graph.engine, target=foreign)
    assert_right(graph, Runtime(Executable(schedule)).run({"x": x}), x=x)


def test_a_kill_in_mid_write_and_two_writers_leave_a_cache_that_a_third_process_reads(folder):
    killed = """
        from ynncore.runtime.executable import Executable
        Path.replace = lambda path, target: (os.truncate(path, 100), os._exit(0))
        Executable(perceptron().schedule().engine)
    """
    program = """
        from ynncore.codegen import cache
        from ynncore.target import disk_cache
        assert_right(perceptron(), perceptron().compile().run(x=noise(3, 24)), x=noise(3, 24))
        print(cache.counts["compiled"], "numba" in sys.modules)
    """
    run_python(killed)
    assert [size for _, size in disk_cache.entries()] == [100]
    for writer in [start_python(program), start_python(program, NUMBA_DISABLE_JIT=1)]:
        output_of(writer)
    assert run_python(program) == "0 False"


posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")


@posix
@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_to_is_neither_read_nor_written(folder, mode, capsys):
    answer(6)
    folder.chmod(mode)
    assert (answer(6), answer(7)) == (6, 7)
    assert cache.counts == {"compiled": 3}
    assert len(disk_cache.entries()) == 1
    main(["cache"])
    assert "other users can write to it" in capsys.readouterr().out


@posix
def test_another_users_folder_is_not_read(folder, monkeypatch):
    answer(6)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    answer(6)
    assert cache.counts == {"compiled": 2}


@posix
def test_an_entry_that_others_can_write_to_is_replaced_by_a_private_one(folder):
    answer(6)
    (path,) = folder.iterdir()
    path.chmod(0o666)
    answer(6)
    assert cache.counts == {"compiled": 2}
    assert path.stat().st_mode & 0o777 == 0o600


def test_conclusions_are_stored_as_json_and_come_back_equal(folder):
    size = Symbol("N")
    facts = ("key", {0: build.maximum(size // 3, 1) * size + 2}, (), 1.5, None)
    assert disk_cache.remembered("facts", host(), lambda: facts) == facts
    assert disk_cache.remembered("facts", host(), lambda: pytest.fail("it was made again")) == facts
    assert json.loads(disk_cache.read(disk_cache.name_of("facts", host())))


def test_editing_or_adding_any_file_of_the_engine_changes_the_key(tmp_path, monkeypatch):
    engine = Path(ynncore.__file__).parent
    assert engine == disk_cache._ENGINE
    copy = shutil.copytree(engine, tmp_path / "engine", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(disk_cache, "_ENGINE", copy)
    paths = [*(max(package.rglob("*.py")) for package in copy.glob("*/")), copy / "new" / "module.py"]
    keys = {disk_cache._compiler.__wrapped__(host())}
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write("# edited\n")
        keys.add(disk_cache._compiler.__wrapped__(host()))
    assert len(keys) == len(paths) + 1 > 10
