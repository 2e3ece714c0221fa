"""The table of constructs is true, and the manual's examples run."""

import inspect
import pkgutil
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import ynnviz as yv
from tests.reports.blurs import blurred, picture, scheduled

ROOT = Path(__file__).parents[2]
LINES = (ROOT / "docs/internals/constructs.md").read_text(encoding="utf-8").splitlines()
ROWS = [
    [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in LINES if line.startswith("| ")
][1:]

CONSTRUCTS = {
    "YNNPACK": """ynn_runtime ynn_runtime_value make_buffer funcs scheduling_info make_schedule schedule
        symbols globals make_global_variable reshape_impl pipeline build reshape setup invoke eval_config
        eval_context threadpool null_buffer""",
    "XNNPACK": """xnn_subgraph xnn_value xnn_value_type xnn_shape xnn_layout_type xnn_allocation_type
        xnn_blob xnn_node xnn_compute_type xnn_timestamp xnn_operator_data xnn_runtime xnn_workspace
        xnn_code_cache xnn_subgraph_optimize xnn_subgraph_rewrite_for_nchw xnn_subgraph_rewrite_for_fp16
        xnn_init_convert_node xnn_define_copy xnn_define_static_reshape xnn_define_static_expand_dims""",
    "Paddle": """CoreRuntime CoreRuntimeBuilder Execute num_ops GetResults KernelRegistry SetKernelRegistry
        SymbolTable FeedInArgs attr_names NewOpExecutable OpExecutable ValueRef""",
    "TVM": """CommReducer Reduce TensorKey ForType DeviceAPI IntImm UIntImm FloatImm StringImm Cast Add Sub
        Mul Div Mod Min Max EQ NE LT LE GT GE And Or Not Select Load Ramp Broadcast Call Let LetStmt
        AttrStmt AssertStmt ProducerConsumer For Store Provide Allocate Free Realize Prefetch Block
        IfThenElse Evaluate Shuffle type_annotation thread_extent virtual_thread coproc_scope
        coproc_uop_scope volatile_scope extern_scope compute_scope storage_scope storage_alignment
        realize_scope device_context_id device_context_type loop_scope reduce_scope pragma_*
        pragma_import_llvm prefetch_scope double_buffer_scope double_buffer_write scan_update_scope
        scan_init_scope buffer_dim_align buffer_bound buffer_bind_scope channel_read_scope
        channel_read_advance channel_write_scope channel_write_advance pipeline_stage_scope
        pipeline_exec_scope opengl_stage_scope device_scope tvm_address_of tvm_if_then_else tvm_access_ptr
        tvm_static_handle tvm_context_id tvm_tuple tvm_struct_get tvm_struct_set tvm_handle_is_null
        tvm_throw_last_error tvm_stack_alloca tvm_stack_make_shape tvm_stack_make_array tvm_call_packed
        tvm_call_trace_packed tvm_thread_context tvm_call_packed_lowered tvm_call_trace_packed_lowered
        tvm_storage_sync tvm_warp_shuffle tvm_global_barrier_kinit tvm_thread_allreduce""",
}


def quoted(cell):
    return re.findall("`([^`]+)`", cell)


def exists(name):
    roots = {"yv": yv, "k": yv.device.Writer, "buffer": yv.device.Buffer, "channel": yv.device.Channel}
    first, _, rest = name.partition(".")
    try:
        return (attrgetter(rest)(roots[first]) if first in roots else pkgutil.resolve_name(name)) is not None
    except AttributeError:
        owner, _, attribute = name.rpartition(".")
        source = "" if first in roots else inspect.getsource(pkgutil.resolve_name(owner))
        return (
            re.search(rf"^    {attribute}: |self\.{attribute}\b[^\n(]* = ", source, re.MULTILINE) is not None
        )


@pytest.mark.parametrize("system", CONSTRUCTS)
def test_every_construct_has_one_row(system):
    listed = [name for row in ROWS if row[0] == system for name in quoted(row[1])]
    assert [name for name in CONSTRUCTS[system].split() if listed.count(name) != 1] == []


def test_every_place_exists():
    assert [row for row in ROWS if not quoted(row[2]) and not row[2].startswith("No meaning here: ")] == []
    assert [name for row in ROWS for name in quoted(row[2]) if not exists(name)] == []
    assert not exists("yv.Graph.absent") and not exists("ynncore.graph.graph.Graph.absent")


def test_every_tvm_construct_is_tested_or_has_no_meaning():
    sources = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").glob("*/test_*.py"))
    for system, constructs, place, test in ROWS:
        assert system != "TVM" or bool(test) != place.startswith("No meaning here: "), constructs
        assert all(f"def {name}(" in sources for name in quoted(test)), test


def test_scheduling_attributes_show_in_the_loops():
    tiled = scheduled("tiled")
    changes = {
        "prefetch image[": tiled.prefetch("across", "y"),
        "allocate across: f32[2, 6, 4]": tiled.double_buffer("across"),
        "allocate across: f32[10, 12] in global": tiled.compute_root("across"),
    }
    for words, schedule in changes.items():
        assert words in str(yv.device.bind(schedule)) and words not in str(yv.device.bind(tiled))
        trace = schedule.trace(image=picture())
        assert trace.hazards == ()
        np.testing.assert_allclose(trace.outputs["down"], blurred(picture()), rtol=1e-5)
    assert [len(s.engine.kernels) for s in (tiled, tiled.compute_root("across"))] == [1, 2]


def test_a_scan_s_first_step_and_update_run_as_loops():
    x = yv.input("x", 4)
    decayed = yv.scan(4, 8.0, lambda previous, i: previous / 2 + x[i])
    run = yv.device.bind(yv.Graph(y=decayed).schedule()).run(x=[0, 2, 0, 1])
    assert run["y"].tolist() == [4, 4, 2, 2] and run.hazards == ()


@pytest.mark.parametrize("page", ["reference/animation", "reference/loop-programs"])
def test_the_manual_s_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert len(examples) == 3
    exec("\n".join(examples), {})
