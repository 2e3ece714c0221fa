"""The tables of 64-bit words through which Python and the native driver talk."""

from __future__ import annotations

from typing import Final

WORD = 8
LINE = 16
"""Words that keep two counters out of one cache line, on CPUs whose lines have 128 bytes too."""
MAX_THREADS = 256

START, RESUME, SERVE = range(3)
"""What the driver is asked to do: walk a plan, go on where it returned, or work for the pool."""
FINISHED, PAUSED, FAILED, NEEDS_PYTHON, NEEDS_WORKERS = range(5)
"""Why the driver returned."""

# A call: one plan on particular arrays. `ARRAYS` onward are the addresses of NumPy's array objects.
PLAN, POOL, WORKSPACE, RECORDS, AT_STEP, AT_TILE, FAILED_CHECK, ARRAYS = range(8)
DATA_FIELD: Final = object.__basicsize__ // WORD
"""Where a NumPy array object keeps its data's address: `PyArray_DATA`, which is part of NumPy's ABI."""

# A plan: the steps at particular sizes. Only a plan that `IS_LONG` looks at the clock.
STEPS, STEP_COUNT, PATCHES, PATCH_COUNT, CONTEXTS, WIDTH, IS_LONG, PLAN_WORDS = range(8)

# A step, whose tiles run `BATCH` at a time on `STEP_WIDTH` threads. Python runs one without a function.
FUNCTION, ARGUMENTS, TILES, BATCH, STEP_WIDTH, CAN_FAIL, RECORD_AT, RECORD_BYTES, LOG_AT, STEP_WORDS = range(
    10
)

# A patch: the word at `PLACE` is `OFFSET` bytes into one of the call's arrays, or into the workspace.
PLACE, BASE, OFFSET, PATCH_WORDS = range(4)
IN_WORKSPACE = -1

# A record: what one thread did in one step of a profiled run.
FIRST_NS, LAST_NS, TILES_RUN, STAGE_NS = range(4)
# A step that has a log also gets one entry there for each tile.
TILE_THREAD, TILE_START_NS, TILE_END_NS, ENTRY_WORDS = range(4)

# The pool. Each tile is handed out as a task, and their numbers only ever increase.
CLOCK_FUNCTION, YIELD_FUNCTION, BLOCK_FUNCTION, WAKE_FUNCTION, WORKERS = range(5)
OWNED = LINE
JOB_CALL, JOB_STEP, JOB_WIDTH, JOB_SHIFT = range(2 * LINE, 2 * LINE + 4)
TASKS_DONE = 3 * LINE
QUEUES = 4 * LINE

# A queue: one thread's own range of tasks, and the lock on which it sleeps.
NEXT, STOP, ASLEEP, LOCK, QUEUE_POOL, QUEUE_THREAD = range(6)
