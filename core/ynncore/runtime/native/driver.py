"""The native driver: walks a plan, and shares each step's tiles among the pool's threads.

Only a process with an empty cache imports this module, and numba with it.

The calling thread leads. It puts a range of tasks into each thread's queue, works, and waits until every
task is done, so a step ends with any number of workers awake. A worker reads nothing outside the pool until
it holds a task, and the leader cannot move on while it does.
"""

from __future__ import annotations

from typing import Any

import numba

from ynncore.codegen.interface import CLOCK, CONTEXT_SLOTS, LAST_STAMP, STAGE_TIMES, STATUS
from ynncore.runtime.native import tables as t
from ynncore.runtime.native.intrinsics import (
    call,
    call_kernel,
    exchange,
    get,
    increase,
    now,
    observe,
    put,
    relax,
    replace,
)

_EAGER_NS = 20_000
"""How long a waiting thread keeps its core before it starts to offer it to others."""
_IDLE_NS = 200_000
_BUSY_NS = 2_000_000
"""How long a worker waits for a step before it sleeps: between runs, and within one."""
_PAUSE_NS = 30_000_000

_QUEUE_BYTES = t.LINE * t.WORD
_QUEUES_AT = t.QUEUES * t.WORD
_CONTEXT_BYTES = CONTEXT_SLOTS * t.WORD
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _native(function: Any) -> Any:
    return numba.njit(nogil=True, forceinline=True, **_OPTIONS)(function)


@_native
def _run_tiles(job: int, step: int, thread: int, first: int, stop: int) -> None:
    context = get(get(job, t.PLAN), t.CONTEXTS) + thread * _CONTEXT_BYTES
    records = get(job, t.RECORDS)
    if not records:
        put(context, STAGE_TIMES, 0)
        call_kernel(get(step, t.FUNCTION), get(step, t.ARGUMENTS), first, stop, context)
        return
    record = records + get(step, t.RECORD_AT) + thread * get(step, t.RECORD_BYTES)
    log, start = get(step, t.LOG_AT), now(get(context, CLOCK))
    if not get(record, t.TILES_RUN):
        put(record, t.FIRST_NS, start)
    put(record, t.TILES_RUN, get(record, t.TILES_RUN) + stop - first)
    put(context, STAGE_TIMES, record + t.STAGE_NS * t.WORD)
    while first < stop:
        following = first + 1 if log else stop
        put(context, LAST_STAMP, start)
        call_kernel(get(step, t.FUNCTION), get(step, t.ARGUMENTS), first, following, context)
        end = now(get(context, CLOCK))
        put(record, t.STAGE_NS, get(record, t.STAGE_NS) + end - get(context, LAST_STAMP))
        if log:
            entry = records + log + first * t.ENTRY_WORDS * t.WORD
            put(entry, t.TILE_THREAD, thread)
            put(entry, t.TILE_START_NS, start)
            put(entry, t.TILE_END_NS, end)
        first, start = following, end
    put(record, t.LAST_NS, start)


@_native
def _work(pool: int, thread: int) -> None:
    """Take tasks from the thread's own queue, then steal others', a quarter of a range at a time."""
    done, victim = 0, thread
    for _ in range(t.MAX_THREADS):
        queue = pool + _QUEUES_AT + victim * _QUEUE_BYTES
        # The width is read second, so it is that of any job whose task can still be had below `stop`.
        stop = observe(queue, t.STOP)
        width = observe(pool, t.JOB_WIDTH)
        first = observe(queue, t.NEXT)
        while first < stop and thread < width:
            count = (stop - first + 3) >> 2
            if replace(queue, t.NEXT, first, first + count):
                tile = first - get(pool, t.JOB_SHIFT)
                _run_tiles(get(pool, t.JOB_CALL), get(pool, t.JOB_STEP), thread, tile, tile + count)
                done += count
            first = observe(queue, t.NEXT)
        victim = victim + 1 if victim + 1 < width else 0
        if victim == thread or thread >= width:
            break
    if done:
        increase(pool, t.TASKS_DONE, done)


@_native
def _wait(pool: int, since: int) -> int:
    """One turn of a waiting loop. Gives the time waited so far."""
    waited: int = now(get(pool, t.CLOCK_FUNCTION)) - since
    if waited > _EAGER_NS:
        call(get(pool, t.YIELD_FUNCTION), 0, 0)
    relax()
    return waited


@_native
def _serve(queue: int) -> None:
    pool = get(queue, t.QUEUE_POOL)
    while get(pool, t.WORKERS):
        seen = observe(queue, t.STOP)
        _work(pool, get(queue, t.QUEUE_THREAD))
        since = now(get(pool, t.CLOCK_FUNCTION))
        while observe(queue, t.STOP) == seen:
            waited = _wait(pool, since)
            if waited > _BUSY_NS or (waited > _IDLE_NS and not get(pool, t.OWNED)):
                exchange(queue, t.ASLEEP, 1)
                # A leader that takes the flag releases the lock, and that release must be consumed.
                if observe(queue, t.STOP) == seen or not exchange(queue, t.ASLEEP, 0):
                    call(get(pool, t.BLOCK_FUNCTION), get(queue, t.LOCK), 1)
                break


@_native
def _share(pool: int, job: int, step: int, first: int, stop: int) -> None:
    width, count, base = get(step, t.STEP_WIDTH), stop - first, get(pool, t.TASKS_DONE)
    put(pool, t.JOB_CALL, job)
    put(pool, t.JOB_STEP, step)
    put(pool, t.JOB_WIDTH, width)
    put(pool, t.JOB_SHIFT, base - first)
    for thread in range(width):
        queue = pool + _QUEUES_AT + thread * _QUEUE_BYTES
        put(queue, t.NEXT, base + (count * thread + width - 1) // width)
        exchange(queue, t.STOP, base + (count * (thread + 1) + width - 1) // width)
        if observe(queue, t.ASLEEP) and exchange(queue, t.ASLEEP, 0):
            call(get(pool, t.WAKE_FUNCTION), get(queue, t.LOCK), 0)
    _work(pool, numba.int64(0))
    since = now(get(pool, t.CLOCK_FUNCTION))
    while observe(pool, t.TASKS_DONE) != base + count:
        _wait(pool, since)


@_native
def _collect_failure(job: int) -> int:
    plan, message = get(job, t.PLAN), 0
    for thread in range(get(plan, t.WIDTH)):
        message = exchange(get(plan, t.CONTEXTS) + thread * _CONTEXT_BYTES, STATUS, 0) or message
    put(job, t.FAILED_CHECK, message)
    return message


@_native
def _walk(job: int, has_pool: bool) -> int:
    plan, pool = get(job, t.PLAN), get(job, t.POOL)
    since = now(get(pool, t.CLOCK_FUNCTION)) if get(plan, t.IS_LONG) else 0
    while get(job, t.AT_STEP) < get(plan, t.STEP_COUNT):
        if since and now(get(pool, t.CLOCK_FUNCTION)) - since > _PAUSE_NS:
            return t.PAUSED
        step = get(plan, t.STEPS) + get(job, t.AT_STEP) * t.STEP_WORDS * t.WORD
        if not get(step, t.FUNCTION):
            return t.NEEDS_PYTHON
        first, tiles = get(job, t.AT_TILE), get(step, t.TILES)
        stop = first + get(step, t.BATCH) if first + get(step, t.BATCH) < tiles else tiles
        if has_pool and get(step, t.STEP_WIDTH) > 1:
            _share(pool, job, step, first, stop)
        elif first < stop:
            _run_tiles(job, step, numba.int64(0), first, stop)
        if get(step, t.CAN_FAIL) and _collect_failure(job):
            return t.FAILED
        if stop < tiles:
            put(job, t.AT_TILE, stop)
        else:
            put(job, t.AT_TILE, 0)
            put(job, t.AT_STEP, get(job, t.AT_STEP) + 1)
    return t.FINISHED


def _drive(job: int, request: int) -> int:
    if request == t.SERVE:
        _serve(job)
        return t.FINISHED
    plan, pool = get(job, t.PLAN), get(job, t.POOL)
    if request == t.START:
        put(job, t.AT_STEP, 0)
        put(job, t.AT_TILE, 0)
        for number in range(get(plan, t.PATCH_COUNT)):
            patch = get(plan, t.PATCHES) + number * t.PATCH_WORDS * t.WORD
            if get(patch, t.BASE) == t.IN_WORKSPACE:
                address = get(get(job, t.WORKSPACE), 0) + get(patch, t.OFFSET)
            else:
                address = get(get(job, t.ARRAYS + get(patch, t.BASE)), t.DATA_FIELD)
            # A word that is left alone stays in the other threads' caches.
            if get(get(patch, t.PLACE), 0) != address:
                put(get(patch, t.PLACE), 0, address)
    if get(plan, t.WIDTH) > get(pool, t.WORKERS) + 1:
        return t.NEEDS_WORKERS
    # A caller that finds the pool taken does all of its own tiles.
    has_pool = get(plan, t.WIDTH) > 1 and replace(pool, t.OWNED, 0, 1)
    outcome: int = _walk(job, has_pool)
    if has_pool:
        exchange(pool, t.OWNED, 0)
    return outcome


def llvm_text(entry: str) -> str:
    """The driver as `i32 entry(i64 table, i32 request)`."""
    compiled = numba.cfunc("int32(int64, int32)", error_model="numpy", _nrt=False)(_drive)
    return str(compiled.inspect_llvm()).replace(compiled.native_name, entry)
