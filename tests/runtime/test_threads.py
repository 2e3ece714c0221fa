import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import ynnviz as yv
from tests.runtime.networks import assert_right, noise, perceptron, residual, run_python
from ynncore.runtime import launch_plan
from ynncore.runtime.native import records
from ynncore.runtime.native.pool import shared_pool

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.mark.parametrize("batch_ns", [launch_plan._BATCH_NS, 1])
def test_results_are_the_same_on_any_number_of_threads(batch_ns, always_parallel, monkeypatch):
    monkeypatch.setattr(launch_plan, "_BATCH_NS", batch_ns)
    graph, x = residual(), noise(5, 47, 31, 5)
    serial = graph.compile(threads=1).engine
    expected = serial.run({"x": x})
    assert_right(graph, expected, x=x)
    runtimes = [serial.with_threads(count) for count in (2, 3, 16, 2, 7)]
    for runtime in runtimes * 30:
        runtime.workspace.memory.fill(0xFF)
        for name, array in runtime.run({"x": x}).items():
            np.testing.assert_array_equal(array, expected[name])
            array.fill(np.nan)
    workers = [thread for thread in threading.enumerate() if thread.name.removeprefix("ynnviz-").isdigit()]
    assert len(workers) == shared_pool().workers >= 2


@pytest.mark.parametrize("is_shared", [True, False])
def test_several_threads_run_at_once(is_shared, always_parallel):
    graph = perceptron()
    first = graph.compile(threads=2).engine

    def work(seed):
        runtime = first if is_shared else first.with_threads(2 + seed)
        x = noise(200 + seed % 2, 24, seed=seed)
        expected = graph.evaluate(x=x)["y"]
        for _ in range(150):
            np.testing.assert_allclose(runtime.run({"x": x})["y"], expected, atol=1e-5)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


@posix
def test_a_forked_child_runs_on_threads_of_its_own_even_while_the_parent_is_running():
    program = """
        import threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        graph, x = residual(), noise(8, 64, 64, 5)
        runtime = graph.compile(threads=2)
        expected, stop = runtime.run(x=x)["y"], threading.Event()
        def keep_running():
            while not stop.is_set():
                runtime.run(x=x)
        thread = threading.Thread(target=keep_running)
        thread.start()
        for _ in range(5):
            if not (child := os.fork()):
                same = np.array_equal(runtime.run(x=x)["y"], expected)
                compiles = doubling().compile().run(x=[2])["y"][0] == 4
                workers = [each for each in threading.enumerate() if each.name == "ynnviz-1"]
                os._exit(0 if same and compiles and len(workers) == 1 else 1)
            print(os.waitpid(child, 0)[1], end="")
        stop.set()
        thread.join()
    """
    assert run_python(program) == "00000"


def test_a_spawned_child_runs_a_pickled_runtime():
    graph, x = perceptron(), noise(3, 24)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as children:
        outputs = children.submit(graph.compile(threads=2).run, {"x": x}).result()
    assert_right(graph, outputs, x=x)


@posix
@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_stops_a_run_part_way_and_leaves_the_runtime_usable(threads):
    program = f"""
        import signal
        x = yv.input("x", ("N", 1))
        graph = yv.Graph(y=(x - x.transpose()).sigmoid().sum(1))
        runtime = graph.compile(threads={threads})
        y = runtime.setup(x=noise(200_000, 1))["y"]
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        try:
            runtime.invoke()
        except KeyboardInterrupt:
            print("unfinished" if (y == 0).any() else "finished")
        assert_right(graph, runtime.run(x=noise(50, 1)), x=noise(50, 1))
    """
    assert run_python(program) == "unfinished"


@posix
def test_interrupts_anywhere_in_a_compile_leave_the_process_usable(tmp_path):
    program = """
        import signal
        from ynncore.codegen import cache
        from ynncore.target import disk_cache
        from ynncore.runtime.executable import Executable
        doubling().compile()
        cache._loaded.clear()
        os.environ["YNNVIZ_CACHE_DIR"] = os.environ["EMPTY"]
        graph, interrupts = residual(), 0
        schedule = graph.schedule().engine
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with none
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        sys.unraisablehook = lambda _: None
        for delay in np.geomspace(0.0005, 0.08, 60):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                Executable(schedule)
                # Python drops an interrupt that lands in a finalizer, so a finished compile proves nothing.
                signal.setitimer(signal.ITIMER_REAL, 0)
                cache._loaded.clear(), disk_cache.trim()
            except KeyboardInterrupt:
                interrupts += 1
        assert_right(graph, graph.compile().run(x=noise(1, 9, 9, 5)), x=noise(1, 9, 9, 5))
        print(interrupts)
    """
    assert int(run_python(program, EMPTY=tmp_path)) > 3


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="reads Linux's thread states")
def test_idle_workers_sleep():
    program = """
        import threading, time
        residual().compile(threads=3).run(x=noise(8, 64, 64, 5))
        tasks = [thread.native_id for thread in threading.enumerate() if thread.daemon]
        states = lambda: [Path(f"/proc/self/task/{task}/stat").read_text().split()[2] for task in tasks]
        for _ in range(600):
            time.sleep(0.05)
            if states() == ["S", "S"]:
                break
        print(*states())
    """
    assert run_python(program) == "S S"


@pytest.mark.parametrize("shortest_ns", [1e-9, 1e12])
def test_a_profile_accounts_for_every_tile_and_stage(shortest_ns, always_parallel, monkeypatch):
    monkeypatch.setattr(records, "_SHORTEST_LOGGED_TILE_NS", shortest_ns)
    graph, x = residual(), noise(4, 40, 40, 5)
    runtime = graph.compile(threads=2)
    profile = runtime.profile(x=x, runs=1).engine
    assert (profile.runs, profile.threads, profile.sizes) == (1, 2, {"N": 4, "H": 40, "W": 40})
    executable = runtime.engine.executable
    values, end = executable.evaluate(profile.sizes, 2), 0
    for number, (step, kernel) in enumerate(zip(executable.steps, profile.kernels, strict=True)):
        slices = [part for part in profile.timeline if part.kernel == number]
        assert sum(part.tiles for part in slices) == values[step.tiles]
        is_logged = shortest_ns < 1 and values[step.tiles] <= 128
        assert len(slices) == (values[step.tiles] if is_logged else len({part.thread for part in slices}))
        start = min(part.start_ns for part in slices)
        assert start >= end
        end = max(part.end_ns for part in slices)
        assert kernel.time.median_ns == end - start
        assert sum(stage.time.median_ns for stage in kernel.stages) == pytest.approx(end - start)
    assert end <= profile.total.median_ns
    assert {node for k in profile.kernels for s in k.stages for node in s.nodes} == set(graph.engine.nodes)
    with pytest.raises(yv.ArgumentError, match="to 10,000, not 0"):
        runtime.profile(x=x, runs=0)
    assert profile.subnormal_inputs == ()
    x[0, 0, 0, 0] = 1e-40
    assert runtime.profile(x=x, runs=1).engine.subnormal_inputs == ("x",)
