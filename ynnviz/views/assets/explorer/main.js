// One explorer in `element`. `model` is an anywidget model, or offline.js's stand-in for one.
const SETTINGS = ["sizes", "threads", "precision", "fuse"];

/** What the views share: the model's state, the selection, and events. */
function sharedState(model, root, subscribe) {
  const trouble = make("div");
  const kernel = kernelLink(model, subscribe);
  const { work, sliders } = model.get("overview");
  const listeners = { drawn: [], selection: [], painted: [] };
  let selecting;

  const ui = {
    work,
    notices: [trouble, kernel.notice],
    live: Boolean(model.send),
    consumers: work.nodes.map(() => []),
    selected: new Set(model.get("selected")),
    solved: undefined,
    part: kernel.part,
    get: (name) => model.get(name),
    run: () => model.get("runs")[model.get("run")],
    hasSizesOf: (run) => Object.keys(sliders).every((name) => run.sizes[name] === model.get("sizes")[name]),
    set(changes) {
      trouble.replaceChildren();
      for (const [name, value] of Object.entries(changes)) model.set(name, value);
      model.save_changes();
    },
    // Settings go with each request, because their own messages may be held back and arrive after it.
    send: (request) => kernel.send({ settings: Object.fromEntries(SETTINGS.map((name) => [name, model.get(name)])), ...request }),
    complain: (error) => trouble.replaceChildren(failure(error)),
    guarded: (action) => async (...details) => {
      try {
        await action(...details);
      } catch (error) {
        ui.complain(error);
      }
    },
    watch: (name, action) => subscribe(`change:${name}`, ui.guarded(() => action())),
    on: (event, action) => listeners[event].push(ui.guarded(action)),
    emit: (event, detail) => listeners[event].forEach((action) => action(detail)),
    // An element with `data-whole` is marked only if all of its operators are among `ids`.
    mark(name, ids, within = root) {
      const has = (id) => ids.has(id);
      for (const item of within.querySelectorAll("[data-nodes]")) {
        item.classList.toggle(name, item.hasAttribute("data-whole") ? idsOf(item).every(has) : idsOf(item).some(has));
      }
    },
    // `source` is the view that made the selection, which then stays where it is.
    select(ids, source) {
      selecting = source;
      ui.set({ selected: ids });
      selecting = undefined;
    },
  };

  // At the sizes of the run on show, FLOPs and bytes are that run's, which may have another precision.
  function solveSizes() {
    const run = ui.run();
    ui.solved = workAt(work, model.get("sizes"));
    if (run && ui.hasSizesOf(run)) Object.assign(ui.solved, { flops: run.flops, bytes: run.bytes });
  }

  work.nodes.forEach((node, id) => node.producers.forEach((producer) => ui.consumers[producer].push(id)));
  for (const name of ["sizes", "run"]) ui.watch(name, solveSizes);
  ui.watch("selected", () => {
    ui.selected = new Set(model.get("selected"));
    ui.mark("yv-selected", ui.selected);
    ui.emit("selection", selecting);
  });
  solveSizes();
  return ui;
}

function fullScreenButton(ui, root) {
  const toggle = () => (document.fullscreenElement === root ? document.exitFullscreen() : root.requestFullscreen());
  return button("Full screen", "Fill the screen, or leave it", ui.guarded(toggle));
}

function explorer(element, model) {
  // JupyterLab leaves alone the keys that are pressed under this attribute.
  const root = make("div", { className: "ynnviz yv-live yv-explorer tex2jax_ignore mathjax_ignore", tabIndex: -1, "data-lm-suppress-shortcuts": "true" });
  const subscriptions = [];
  const ui = sharedState(model, root, (name, action) => {
    subscriptions.push([name, action]);
    model.on(name, action);
  });

  const graph = graphView(ui);
  ui.on("drawn", () => ui.mark("yv-selected", ui.selected, graph.canvas));
  const [search, icicle] = [searchView(ui, graph), icicleView(ui)];
  const form = chooser(ui, "form", "graph", () => ["authored", "decomposed", "optimized"]);
  const colour = chooser(ui, "colour", "colour", () => model.get("colour_names"));
  const selectionName = () => icicle.selectedPart() ?? selectedGroup(graph.form(), ui.selected);
  const gap = () => make("span", { className: "yv-gap" });
  ui.watch("colour_names", colour.show);
  root.append(
    ...controlsView(ui, root),
    ...ui.notices,
    icicle.element,
    make("div", { className: "yv-row" }, search.input, search.count, gap(), form.element, colour.element, graph.tools, fullScreenButton(ui, root)),
    trailView(ui, graph),
    make("div", { className: "yv-split" }, graph.canvas, detailsView(ui, graph, selectionName)),
    make("div", { className: "yv-row" }, colourView(ui, graph), gap(), note(model.get("overview").caption)),
    timelineView(ui),
    ...tabsView(ui),
  );

  const linked = (event) => !graph.canvas.contains(event.target) && event.target.closest("[data-nodes]");
  root.addEventListener("click", (event) => linked(event) && ui.select(idsOf(linked(event)), linked(event)));
  root.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.target.matches("input, select")) return;
    if (event.key === "Escape") ui.select([]);
    if (event.key === "/") {
      event.preventDefault();
      search.input.focus();
    }
  });
  root.addEventListener("pointerover", (event) => ui.mark("yv-hover", new Set(idsOf(event.target.closest("[data-nodes]")))));
  root.addEventListener("pointerleave", () => ui.mark("yv-hover", new Set()));
  element.append(root);
  graph.draw().catch(ui.complain);
  return () => subscriptions.forEach(([name, action]) => model.off(name, action));
}
