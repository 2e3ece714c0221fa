"""Each runtime behind one interface, and their timing in turns. The peers are told the inputs' sizes."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass(frozen=True)
class Engine:
    call: Callable  # what is timed
    results: Callable  # the outputs of a fresh call, in order


def ynnviz_run(path, feeds, threads):
    import ynnviz as yv

    run = yv.load(path).compile(threads=threads).run
    return Engine(lambda: run(feeds), lambda: list(run(feeds).values()))


def ynnviz_invoke(path, feeds, threads):
    import ynnviz as yv

    runtime = yv.load(path).compile(threads=threads)
    outputs = runtime.setup(feeds)

    def results():
        runtime.invoke()
        return list(outputs.values())

    return Engine(runtime.invoke, results)


def xnnpack(path, feeds, threads):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path), num_threads=threads)
    inputs = {details["index"]: feeds[details["name"]] for details in interpreter.get_input_details()}
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def results():
        for index, array in inputs.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    results()
    return Engine(interpreter.invoke, results)


def _symbol_values(path, feeds):
    import onnx

    inputs = (each for each in onnx.load(path, load_external_data=False).graph.input if each.name in feeds)
    return {
        dim.dim_param: size
        for each in inputs
        for dim, size in zip(each.type.tensor_type.shape.dim, feeds[each.name].shape, strict=True)
        if dim.dim_param
    }


def onnxruntime(path, feeds, threads, exact=False):
    """With `exact`, int8 products do not saturate on CPUs without VNNI, as they do by default."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    for name, size in _symbol_values(path, feeds).items():
        options.add_free_dimension_override_by_name(name, size)
    run = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run
    return Engine(lambda: run(None, feeds), lambda: run(None, feeds))


def openvino(path, feeds, threads):
    import openvino as ov

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that the other engines run on
    }
    core = ov.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
    infer = core.compile_model(model, "CPU", settings).create_infer_request().infer
    return Engine(lambda: infer(feeds, share_inputs=True), lambda: list(infer(feeds).values()))


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    start: Callable
    rival: str  # the call of ynnviz that does the same job


PEERS = {
    "xnnpack": Peer("XNNPACK", "ai_edge_litert", xnnpack, "invoke"),
    "onnxruntime": Peer("ONNX Runtime", "onnxruntime", onnxruntime, "run"),
    "openvino": Peer("OpenVINO", "openvino", openvino, "run"),
}


def installed_peers():
    return [name for name, peer in PEERS.items() if find_spec(peer.package)]


def let_threads_sleep():
    """Waits, for a second at most, until no thread of this process spins."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def _mean_seconds(call, count):
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def _turn(call, seconds):
    """Samples after a warm-up. A sample of a short call is the mean of a millisecond of them."""
    let_threads_sleep()
    call()
    count = max(1, int(1e-3 / _mean_seconds(call, 1)))
    samples, end = [], time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < end:
        samples.append(_mean_seconds(call, count))
    return samples


def time_in_turns(calls, rounds=5, seconds=0.1):
    """The median seconds of each named call, so that a change in the machine's speed hits all alike."""
    samples = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            samples[name].append(statistics.median(_turn(call, seconds)))
    return {name: statistics.median(medians) for name, medians in samples.items()}
