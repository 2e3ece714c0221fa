"""The scaling benchmark's jobs. The first word of a job's name lists the public names that it covers."""

import contextlib
import io
import pickle

import numpy as np

import ynnviz as yv
from tests.benchmarks.scaling_models import builder_functions, formulas, network
from ynnviz.cli import main as command

INDEPENDENT = {
    "Schedule.tune": "takes the time that it is given",
    "Schedule.trials": "draws that search",
    "Decoder.encode": "reads only the prompt",
    "Registry.define": "records one function",
    "Registry.opaque": "records one function",
    "quantize_weights": "is one NumPy pass over one array",
    "scan": "makes one node",
    "weights_cache": "is an object, which compile uses",
    "Workspace.size": "is one number",
    "ynnviz lab": "copies the same files",
    "ynnviz cache": "lists one folder",
}
"""What has no job, because its work does not depend on a model's depth."""


def shown(result):
    return result._repr_mimebundle_()


def quietly(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        return command(list(map(str, words)))


def read(thing, names):
    """Each of these attributes."""
    return [getattr(thing, name) for name in names.split(",")]


def attributes(kind, part, names):
    return {f"{kind}.{names}": (part, lambda m, thing: read(thing, names))}


def loop_directives(schedule):
    """Each directive on loops, applied to the last layer."""
    rows, columns, summed = schedule.loops("head")
    split = schedule.split("head", columns, 2).resize("head", f"{columns}.outer", 4)
    split.reorder("head", f"{columns}.outer", rows).rename("head", rows, "row").keep("head")
    schedule.tile("head", {rows: 2, columns: 2})
    schedule.fuse("head", rows, columns)
    schedule.parallel("head", rows).serial("head", rows)
    schedule.vectorize("head", columns).unroll("head", summed, 2).prefetch("head", rows)
    schedule.automate("head").stream("head", False)


def storage_directives(fused, reader):
    fused.compute_root("b0/filter")
    fused.compute_at("b0/filter", reader, fused.loops(reader)[0])
    fused.store_at("b0/filter", reader, fused.loops(reader)[0])
    fused.store_root("b0/filter")
    fused.storage_order("b0/filter", *fused.axes("b0/filter")[2:0:-1]).align("b0/filter", 8)
    fused.double_buffer("b0/filter")


def algorithm_directives(schedule):
    rows, columns, summed = schedule.axes("head")
    schedule.partial_reduce("head", summed, 2).direct("head")
    schedule.pack_input("head", schedule.stages[-2], rows, 4)
    schedule.vectorize("head", columns).pack_weights("head")
    schedule.winograd("stem", 2)


def dot4(graph):
    schedule = graph.schedule(preset="plain")
    stage = next(stage for stage in schedule.stages if stage.startswith("head"))
    schedule.dot4(stage, schedule.axes(stage)[-1])


def widen(graph):
    schedule = graph.to_fp16().schedule(preset="plain")
    stage = next(stage for stage in schedule.stages if stage.startswith("head"))
    schedule.widen(stage, schedule.stages[schedule.stages.index(stage) - 1])


def edit(editor):
    editor.schedule = editor.schedule.reset("stem")
    editor.wait()
    editor.undo()


BRANCH_FEEDS = {"x0": np.ones(5, np.float32), "c": np.array(True)}
CHAIN_FEEDS = {"x": np.ones((4, 4), np.float32)}
CHARTS = ("roles", "modules", "source", "ranking", "timeline", "graph", "types", "spread", "schedule")

# name: (the parts of the model that it needs, the job on the model and those parts)
JOBS = {
    "input and the layers": ("", lambda m: network(m.blocks)),
    "load": ("files", lambda m, files: yv.load(files[0])),
    "Graph.draw": ("graph", lambda m, g: shown(g)),
    "Graph.save png": ("graph", lambda m, g: g.save(m.folder / "g.png")),
    "Graph.save onnx": ("graph", lambda m, g: g.save(m.folder / "g.onnx")),
    "Graph pickle": ("graph", lambda m, g: pickle.loads(pickle.dumps(g))),
    "Graph.evaluate": ("graph", lambda m, g: g.evaluate(m.feeds)),
    "Graph.compile": ("graph", lambda m, g: g.compile(threads=1).setup(m.feeds)),
    "Graph.compile unfused": ("graph", lambda m, g: g.compile(threads=1, fuse=False).setup(m.feeds)),
    "Graph.schedule": ("graph", lambda m, g: g.schedule()),
    "Graph.schedule ynnpack": ("graph", lambda m, g: g.schedule(preset="ynnpack")),
    "Graph.optimize": ("graph", lambda m, g: g.optimize()),
    "Graph.why_not": ("graph", lambda m, g: g.why_not("stem")),
    "Graph.to_fp16": ("graph", lambda m, g: g.to_fp16()),
    "Graph.quantize": ("graph", lambda m, g: g.quantize([m.feeds])),
    "Graph.quantize dynamic": ("graph", lambda m, g: g.quantize(mode="dynamic")),
    "Graph.quantize int4": ("graph", lambda m, g: g.quantize(mode="int4")),
    "Graph.prune": ("graph", lambda m, g: g.prune(0.9)),
    "Graph.sparsity": ("graph", lambda m, g: shown(g.sparsity())),
    "Graph.function,inlined": ("graph", lambda m, g: yv.Graph(z=g.function()(g.inputs["x"])).inlined()),
    "Graph.fetch": ("graph", lambda m, g: g.fetch("head")),
    "Graph.difference": ("graph int8", lambda m, g, q: shown(q.difference(g))),
    "Graph.inspect": ("graph", lambda m, g: shown(g.inspect(m.feeds))),
    "Graph.explain": ("graph", lambda m, g: shown(g.explain("y", (0, 0), m.feeds))),
    "Graph.step": ("graph", lambda m, g: g.step(m.feeds).finish()),
    "Graph.keep_in_float": ("graph", lambda m, g: g.keep_in_float([m.feeds], 1e-3, timed=False)),
    "compare": ("graph int8", lambda m, g, q: shown(yv.compare(g, q, [m.feeds]))),
    "compare diagnosis": ("graph broken", lambda m, g, q: yv.compare(g, q, [m.feeds]).diagnosis),
    "detect_conventions": ("int8", lambda m, q: yv.detect_conventions(q, m.feeds, np.zeros((1, 10)))),
    "Registry.apply": ("graph", lambda m, g: yv.Registry().apply(g)),
    "History.draw": ("history", lambda m, h: shown(h)),
    "Runtime.run": ("runtime", lambda m, rt: rt.run(m.feeds)),
    "Runtime.setup": ("runtime", lambda m, rt: rt.setup(m.feeds)),
    "Runtime.invoke": ("runtime", lambda m, rt: rt.invoke()),
    "Runtime.reshape": ("runtime", lambda m, rt: rt.reshape(x=(3, 12, 12, 3))),
    "Runtime.memory": ("runtime", lambda m, rt: shown(rt.memory)),
    "Runtime.profile": ("runtime", lambda m, rt: rt.profile(m.feeds, runs=5)),
    "Profile.draw": ("profile", lambda m, p: shown(p)),
    "Profile.records": ("profile", lambda m, p: p.records()),
    "Profile.findings": ("profile", lambda m, p: p.findings()),
    "Profile.difference": ("profile profile", lambda m, p, other: p.difference(other)),
    "Profile.chart roofline": ("profile", lambda m, p: p.chart("roofline")),
    "Profile.save json": ("profile", lambda m, p: p.save(m.folder / "p.json")),
    "Profile.save html": ("profile", lambda m, p: p.save(m.folder / "p.html")),
    "Schedule.draw": ("schedule", lambda m, s: shown(s)),
    "Schedule.difference": ("schedule", lambda m, s: shown(s.difference(s.reset("head")))),
    "Schedule.python": ("schedule", lambda m, s: s.python()),
    "Schedule.reset": ("schedule", lambda m, s: s.reset("head")),
    "Schedule.inline": ("schedule", lambda m, s: s.inline("b0/filter")),
    "Schedule.counts": ("schedule", lambda m, s: s.counts()),
    "Schedule.lowering": ("schedule", lambda m, s: shown(s.lowering("head"))),
    "Schedule.animate": ("schedule", lambda m, s: shown(s.animate())),
    "compare_schedules": ("schedule", lambda m, s: yv.compare_schedules([s, s.reset("head")], m.feeds, 1)),
    "device.bind": ("schedule", lambda m, s: repr(yv.device.bind(s))),
    "Graph.explore widget": ("graph", lambda m, g: g.explore()),
    "Profile.explore widget": ("profile", lambda m, p: p.explore()),
    "Profile.explore widget selection": ("explorer", lambda m, e: setattr(e, "selection", "head")),
    "Profile.explore widget sizes": ("explorer", lambda m, e: setattr(e, "sizes", {"N": 5})),
    "Profile.explore widget form": ("explorer", lambda m, e: setattr(e, "form", "optimized")),
    "Profile.explore widget measure": ("explorer", lambda m, e: e.measure()),
    "History.explore widget": ("history", lambda m, h: h.explore()),
    "Graph.inspect widget": ("graph", lambda m, g: g.inspect(m.feeds).explore()),
    "Schedule.explore widget": ("schedule", lambda m, s: s.explore(m.feeds, threads=1).wait()),
    "Schedule.lowering widget": ("schedule", lambda m, s: s.lowering("head").explore()),
    "ynnviz report": (
        "files",
        lambda m, f: quietly("report", f[0], "--threads=1", "-o", m.folder / "r.html"),
    ),
    "ynnviz compare": (
        "files",
        lambda m, f: quietly("compare", *f[:2], "-s", f[2], "-o", m.folder / "c.html"),
    ),
    "concatenate,constant,einsum,iota,matmul,maximum,minimum,stack,where": (
        "",
        lambda m: builder_functions(m.blocks),
    ),
    "compute,reduce_axis,reducer,expr": ("", lambda m: formulas(m.blocks).evaluate(x=np.ones((8, 8)))),
    "Tensor shown": ("graph", lambda m, g: shown(g.outputs["y"])),
    "Tensor.numpy": ("graph", lambda m, g: g.outputs["y"].numpy(**m.feeds)),
    "load with shapes": ("files", lambda m, files: yv.load(files[0], shapes={"x": (2, 12, 12, 3)})),
    "load tflite": ("tflite", lambda m, content: yv.load(content)),
    "load torch": ("module", lambda m, module: yv.load(*module)),
    "load branches": ("branches", lambda m, model: yv.load(model)),
    "Graph.compile branches": ("branches", lambda m, model: yv.load(model).compile().run(BRANCH_FEEDS)),
    "Graph.draw open": ("graph", lambda m, g: shown(g.draw(open=True, collapse=False))),
    "Graph.quantize 4 bits": ("graph", lambda m, g: g.quantize(mode="dynamic", bits=4)),
    "Graph.precision": ("int8", lambda m, q: shown(q.precision())),
    "Graph.load_profile": ("foreign_profile", lambda m, pair: shown(pair[0].load_profile(pair[1]))),
    "SparsityReport.save,clusters,unfit": (
        "graph",
        lambda m, g: g.prune(0.9).sparsity().save(m.folder / "s.svg"),
    ),
    "compare torch": ("module imported", lambda m, pair, g: shown(yv.compare(pair[0], g, [pair[1]]))),
    "compare runtime": ("runtime", lambda m, rt: yv.compare(m.graph, rt, [m.feeds]).error),
    "compare onnxruntime": ("graph", lambda m, g: yv.compare(g, "onnxruntime", [m.feeds]).error),
    "compare litert": (
        "tflite",
        lambda m, f: yv.compare(yv.load(f), "litert", [{"x": np.ones((1, 8))}]).error,
    ),
    "compare worst": ("comparison", lambda m, result: result.worst),
    "compare repair": ("one_fault", lambda m, result: shown(result.repair())),
    "History.draw,save": ("history", lambda m, h: (h.draw(0), h.save(m.folder / "h.svg"))),
    "History.why_not": ("history", lambda m, h: h.why_not("stem")),
    "Runtime.inspect": ("runtime", lambda m, rt: shown(rt.inspect(m.feeds))),
    "Profile.functions": ("measured", lambda m, p: repr(p.functions())),
    "Profile.chart others": ("profile", lambda m, p: [p.chart(name) for name in CHARTS]),
    "Schedule.save": ("schedule", lambda m, s: s.save(m.folder / "s.svg")),
    "Schedule.outline": ("schedule", lambda m, s: s.outline()),
    "Schedule.trace": ("chain", lambda m, g: g.schedule().trace(CHAIN_FEEDS)),
    "Schedule.animate upstream": ("animation", lambda m, film: film.upstream(np.s_[0, :2])),
    "Schedule.split,tile,resize,reorder,fuse,rename,parallel,serial,vectorize,unroll,keep,automate,prefetch,"
    "stream,loops": ("planned", lambda m, s: loop_directives(s)),
    "Schedule.compute_root,compute_at,store_at,store_root,storage_order,align,double_buffer,axes": (
        "fused",
        lambda m, pair: storage_directives(*pair),
    ),
    "Schedule.partial_reduce,direct,pack_input,pack_weights,winograd": (
        "planned",
        lambda m, s: algorithm_directives(s),
    ),
    "Schedule.dot4": ("int8", lambda m, q: dot4(q)),
    "Schedule.widen": ("graph", lambda m, g: widen(g)),
    "Schedule.sparse_rows": ("graph", lambda m, g: g.prune(0.9).schedule().sparse_rows("b0/expand")),
    "sweep": (
        "planned",
        lambda m, s: yv.sweep(lambda n: s.unroll("head", s.loops("head")[-1], n), [2, 4], m.feeds, 1),
    ),
    "device program": ("program", lambda m, program: shown(program.run(x=np.arange(8)))),
    "zoo llama": ("llama", lambda m, folder: yv.zoo.llama(folder)),
    "Decoder": ("llama", lambda m, folder: yv.Decoder(yv.zoo.llama(folder), threads=1).generate([1], 2)),
    "Decoder.generate": ("decoder", lambda m, d: d.generate([1, 2, 3], tokens=8)),
    "Decoder.generate shown": ("generation", lambda m, result: shown(result)),
    "Decoder.stream": ("decoder", lambda m, d: list(d.stream([1, 2, 3], tokens=8, temperature=1))),
    "Decoder.logits": ("decoder", lambda m, d: d.logits([1, 2, 3])),
    "Runtime.explore widget": ("runtime", lambda m, rt: rt.explore(m.feeds)),
    "Schedule.explore widget edit": ("editor", lambda m, editor: edit(editor)),
    "Graph.explain widget": ("graph", lambda m, g: g.explain("y", (0, 0), m.feeds).explore()),
    "Profile.explore widget colour": ("explorer", lambda m, e: e.colour_by({"head": 1.0})),
    "Profile.explore widget save": ("explorer", lambda m, e: e.save(m.folder / "e.html")),
    **attributes("Graph", "graph", "inputs,outputs"),
    **attributes("History", "history", "fates,origins,refusals,steps"),
    **attributes(
        "Profile", "measured", "kernels,matched_share,sizes,slowest,threads,timeline,total,unmatched"
    ),
    **attributes("Runtime", "runtime", "inputs,schedule,sizes,threads"),
    **attributes("Schedule", "planned", "decisions,directives,stages"),
    **attributes("Decoder", "decoder", "context,history,vocabulary"),
}


def covered():
    """The public names that have a job, such as "load", "Graph.save" and "ynnviz report"."""
    names = set()
    for job in JOBS:
        kind, dot, listed = job.split()[0].rpartition(".")
        names |= {job, kind, *(kind + dot + name for name in listed.split(","))}
    return names
