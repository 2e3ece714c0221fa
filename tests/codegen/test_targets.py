"""The same graphs on narrower x86 CPUs, and built for AArch64."""

import platform

import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import assert_close, random_graph
from ynncore.codegen.emit import emit
from ynncore.codegen.interface import interface_of
from ynncore.codegen.native import c_library, compile_object
from ynncore.schedule.schedule import make_schedule
from ynncore.target.cpu import Target, host

X86 = {
    "avx2": ("haswell", "+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c"),
    "baseline": ("x86-64", "+sse,+sse2"),
}
ARM = {
    "armv8": Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"})),
    "apple": Target("arm64-apple-darwin", "apple-m1", frozenset({"neon", "dotprod", "fullfp16"})),
}


def network(kind):
    """Layers large enough for the fast algorithms, which the random graphs seldom reach."""
    x = yv.input("x", (1, 30, 27, 32))
    y = x.conv2d(48, 3).relu().depthwise_conv2d(3, stride=2).conv2d(21, 1).gelu().dense(19)
    graph, feeds = yv.Graph(y=y), {"x": np.random.default_rng(0).standard_normal(x.shape, np.float32)}
    versions = {
        "float": lambda: graph,
        "int8": lambda: yv.Graph(y=x.conv2d(48, 3).relu().depthwise_conv2d(3).dense(19)).quantize(feeds),
        "int4": lambda: graph.quantize(mode="int4"),
    }
    return versions[kind](), feeds


def example(name):
    return network(name) if isinstance(name, str) else random_graph(name, symbolic=name % 3 == 0)


EXAMPLES = ["float", "int8", "int4", *range(200, 212)]


@pytest.fixture(params=X86)
def narrower_cpu(request, monkeypatch):
    cpu, features = X86[request.param]
    if not host().is_x86 or not host().features.issuperset(features.replace("+", "").split(",")):
        pytest.skip(f"this {platform.machine()} CPU cannot run {request.param} code")
    monkeypatch.setenv("NUMBA_CPU_NAME", cpu)
    monkeypatch.setenv("NUMBA_CPU_FEATURES", features)
    return cpu


@pytest.mark.parametrize("name", EXAMPLES)
def test_results_match_on_narrower_cpus(narrower_cpu, name):
    graph, feeds = example(name)
    runtime = graph.compile(threads=2)
    assert runtime.engine.schedule.target.cpu == narrower_cpu
    assert_close(runtime.run(feeds), graph.evaluate(feeds))


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("cpu", ARM)
def test_kernels_build_for_aarch64(cpu, name):
    target = ARM[cpu]
    for kernel in make_schedule(example(name)[0].engine, target=target).kernels:
        source = emit(kernel, interface_of(kernel), target, "kernel")
        code = compile_object(source, target)
        assert "llvm.x86" not in source and all(hasattr(c_library(), name) for name in code.imports)
        assert code.data[18:20] == b"\xb7\x00" or code.data[4:8] == b"\x0c\x00\x00\x01"  # ELF or Mach-O
