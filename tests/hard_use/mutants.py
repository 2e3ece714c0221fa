"""Seeded damage to model files, and a process that tries them under a memory cap and a time limit.

`python -m tests.hard_use.mutants FAMILY FIRST COUNT` prints one line for each mutant. A mutant is known by
its family and number, so `mutant(family, number)` gives it again.
"""

import _thread
import collections
import faulthandler
import random
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

import ynnviz as yv
from tests.formats.tflite.writer import parse, serialize
from tests.hard_use.seeds import FAMILIES

MEMORY_CAP = 4 << 30
SECONDS = 120
"""For one mutant, after which it counts as hung."""
RUN_SECONDS = 5
"""For its run, after which it is interrupted."""
ACCEPTABLE = ("ran", "refused", "interrupted")
LONG_INTEGERS = (2**40, 2**62, 2**63 - 1, -(2**63))
INTEGERS = (-(2**31), -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 7, 9, 17, 100, 255, 65536, 2**31 - 1)
FLOATS = (0.0, -1.0, 1e-45, 1e-20, 1e30, np.inf, np.nan)


def changed(draw, value, others=()):
    """Another value of the same kind: an extreme, a neighbour, or one from elsewhere in the file."""
    if isinstance(value, bool | np.bool_):
        return not value
    if isinstance(value, int | np.integer):
        return draw.choice((draw.choice(INTEGERS), int(value) + draw.choice((-1, 1)), int(value) * 2))
    if isinstance(value, float | np.floating):
        return draw.choice(FLOATS)
    return draw.choice([value[:0], value + value, *(x for x in others if type(x) is type(value))])


def change_list(draw, items, others=()):
    place = draw.randrange(len(items))
    match draw.randrange(6):
        case 0:
            del items[place]
        case 1:
            items.append(items[place])
        case _ if isinstance(items[place], int | float | str | bytes):
            items[place] = changed(draw, items[place], others)


def damage_bytes(draw, content):
    """Most of a file is weights, so half of the changes go to its ends, where the structure is."""
    content = bytearray(content)
    if draw.random() < 0.1:
        return bytes(content[: draw.randrange(len(content))])
    for _ in range(draw.choice((1, 1, 2, 8))):
        near = draw.randrange(min(len(content), draw.choice((300, 8000))))
        place = draw.choice((near, -1 - near, *draw.choices(range(len(content)), k=2)))
        content[place] = draw.choice((0, 255, draw.randrange(256), content[place] ^ 1 << draw.randrange(8)))
    return bytes(content)


def onnx_fields(message):
    for field, value in message.ListFields():
        if field.name not in ("doc_string", "producer_name", "value_info", "float_data", "raw_data"):
            if field.is_repeated or not field.message_type:
                yield field.full_name, (message, field.name)
            for inner in (value if field.is_repeated else [value]) if field.message_type else ():
                yield from onnx_fields(inner)


def tflite_fields(table):
    for name, value in vars(table).items():
        inner = [x for x in (value if isinstance(value, list) else [value]) if hasattr(x, "Pack")]
        if value is not None and name != "data" and not hasattr(value, "Pack"):
            yield f"{type(table).__name__}.{name}", (table, name)
        for child in inner:
            yield from tflite_fields(child)


def damage_field(draw, fields):
    """Each kind of field is as likely as another, however many of it there are."""
    kinds = collections.defaultdict(list)
    for kind, place in fields:
        kinds[kind].append(place)
    places = kinds[draw.choice(sorted(kinds))]
    (owner, name), other = draw.choice(places), getattr(*draw.choice(places))
    value = getattr(owner, name)
    if isinstance(value, np.ndarray):
        if items := value.tolist():
            change_list(draw, items)
            setattr(owner, name, np.array(items).astype(value.dtype))
    elif isinstance(value, int | float | str | bytes | np.generic):
        setattr(owner, name, changed(draw, value, [other]))
    elif len(value):
        change_list(draw, value, other)


def damage_onnx(draw, content):
    model = onnx.ModelProto.FromString(content)
    integers = [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.INT64]
    settings = [each for _, each in onnx_fields(model) if each[1] in ("i", "ints", "f", "floats")]
    if settings and draw.random() < 0.3:
        damage_field(draw, [("setting", draw.choice(settings))])
    elif integers and draw.random() < 0.3:
        tensor = draw.choice(integers)
        numbers = onnx.numpy_helper.to_array(tensor).copy()
        numbers.flat[draw.randrange(numbers.size or 1) :] = draw.choice(INTEGERS + LONG_INTEGERS)
        tensor.CopyFrom(onnx.numpy_helper.from_array(numbers, tensor.name))
    else:
        damage_field(draw, onnx_fields(model))
    return model.SerializeToString()


def damage_tflite(draw, content):
    model = parse(content)
    small = [
        buffer for buffer in model.buffers if buffer.data is not None and len(buffer.data) in range(4, 36, 4)
    ]
    if small and draw.random() < 0.2:
        buffer = draw.choice(small)
        buffer.data = buffer.data.copy()
        buffer.data.view(np.int32)[draw.randrange(len(buffer.data) // 4)] = draw.choice(INTEGERS)
    else:
        damage_field(draw, tflite_fields(model))
    return serialize(model)


def damage_feed(draw, feeds):
    """Sizes, indices and trip counts come from these."""
    name = draw.choice(sorted(feeds))
    array = np.array(feeds[name])
    if array.ndim and draw.random() < 0.25:
        axis = draw.randrange(array.ndim)
        array = array.repeat(draw.choice((0, 2)), axis)
    elif array.size:
        place = draw.randrange(array.size)
        value = changed(draw, array.item(place))
        if array.dtype == np.int64 and draw.random() < 0.2:
            value = draw.choice(LONG_INTEGERS)
        with np.errstate(all="ignore"):
            array.flat[place] = np.array(value).astype(array.dtype)
    return feeds | {name: array}


def damage(draw, seed):
    """One change to its feeds or to a field of its file."""
    if seed.feeds and draw.random() < 0.3:
        return replace(seed, feeds=damage_feed(draw, seed.feeds))
    damage_format = damage_tflite if seed.content[4:8] == b"TFL3" else damage_onnx
    while True:
        with suppress(ValueError, TypeError, OverflowError):  # the format cannot hold that value
            return replace(seed, content=damage_format(draw, seed.content))


def mutant(family, number):
    """One of the family's seeds, with its bytes damaged, or else one to three of its fields and feeds."""
    seeds, draw = FAMILIES[family](), random.Random(f"{family} {number}")
    seed = seeds[number % len(seeds)]
    if draw.random() < 0.15:
        return replace(seed, content=damage_bytes(draw, seed.content))
    for _ in range(draw.choice((1, 1, 2, 3))):
        seed = damage(draw, seed)
    return seed


def feeds_for(graph, given):
    """Ones for each input that the seed does not feed."""
    feeds = {}
    for name, x in graph.engine.inputs.items():
        shape = [size if isinstance(size, int) else 32 if axis else 1 for axis, size in enumerate(x.shape)]
        feeds[name] = given[name] if name in given else np.broadcast_to(np.ones((), x.dtype.numpy), shape)
    return feeds


@contextmanager
def interrupted_after(seconds):
    """As a user who presses Ctrl+C, and again while nothing happens."""
    finished = threading.Event()

    def press():
        while not finished.wait(seconds):
            _thread.interrupt_main()

    threading.Thread(target=press, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def load_and_run(seed):
    """Damage can make a loop endless or a tensor huge, so a long run is no fault if an interrupt ends it."""
    graph = yv.load(seed.content)
    feeds = feeds_for(graph, seed.feeds)
    runtime = graph.compile(threads=1)
    runtime.reshape({name: np.shape(array) for name, array in feeds.items()})  # Compiling ends here.
    try:
        with interrupted_after(RUN_SECONDS):
            runtime.run(feeds)
            if seed.feeds:  # The small models, on which NumPy is quick.
                graph.evaluate(feeds)
    except KeyboardInterrupt:
        return "interrupted"
    return "ran"


def try_mutants(family, numbers):
    for number in numbers:
        damaged = mutant(family, number)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        try:
            with warnings.catch_warnings(action="error"):
                outcome = load_and_run(damaged)
        except yv.Error:
            outcome = "refused"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            outcome = (
                f"FAILED from {damaged.name} at {Path(frame.filename).name}:{frame.lineno}: {error!r:.200}"
            )
        print(number, outcome, flush=True)


def cap_memory():
    if sys.platform == "linux":  # elsewhere the limit is missing or not enforced
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


def outcomes(family, first, count):
    """Each mutant's number with an acceptable outcome or a failure. A process that dies is replaced."""
    end = first + count
    while first < end:
        command = [sys.executable, "-m", "tests.hard_use.mutants", family, str(first), str(end - first)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]
        ) as child:
            for line in child.stdout:
                yield first, line.removeprefix(f"{first} ").strip()
                first += 1
        if first < end:
            yield first, f"FAILED: crashed or hung, with exit status {child.returncode}"
            first += 1


if __name__ == "__main__":
    cap_memory()
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try_mutants(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[2]) + int(sys.argv[3])))
