// One explorer in `element`. `model` is an anywidget model, or offline.js's stand-in for one.
function explorer(element, model) {
  const root = make("div", { className: "ynnviz yv-live yv-explorer tex2jax_ignore mathjax_ignore", "data-lm-suppress-shortcuts": "true" });
  const trouble = make("div");
  const { work, parts, caption } = model.get("overview");
  const [answers, waiting, listeners] = [new Map(Object.entries(parts)), new Map(), { drawn: [], selection: [] }];
  const subscriptions = [];
  const subscribe = (name, action) => (subscriptions.push([name, action]), model.on(name, action));
  let selecting;

  const ui = {
    work,
    live: Boolean(model.send),
    consumers: work.nodes.map(() => []),
    selected: new Set(model.get("selected")),
    solved: workAt(work, model.get("sizes")),
    get: (name) => model.get(name),
    run: () => model.get("runs")[model.get("run")],
    set(changes) {
      trouble.replaceChildren();
      for (const [name, value] of Object.entries(changes)) model.set(name, value);
      model.save_changes();
    },
    // Settings go with each request, because their own messages may be held back and arrive after it.
    send: (request) => model.send({ ...request, settings: Object.fromEntries(["sizes", "threads", "precision", "fuse"].map((name) => [name, model.get(name)])) }),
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
    async part(...key) {
      const text = JSON.stringify(key);
      if (!answers.has(text)) {
        answers.set(text, new Promise((resolve) => waiting.set(text, resolve)));
        model.send({ part: text });
      }
      const { value, error } = await answers.get(text);
      if (error === undefined) return value;
      if (ui.live) answers.delete(text);
      throw new Error(error);
    },
    mark(name, ids, within = root) {
      for (const item of within.querySelectorAll("[data-nodes]")) item.classList.toggle(name, idsOf(item).some((id) => ids.has(id)));
    },
    // `source` is the view that made the selection, which then stays where it is.
    select(ids, source) {
      selecting = source;
      ui.set({ selected: ids });
      selecting = undefined;
    },
  };
  work.nodes.forEach((node, id) => node.producers.forEach((producer) => ui.consumers[producer].push(id)));
  subscribe("msg:custom", ({ part, answer }) => (waiting.get(part)?.(answer), waiting.delete(part)));
  ui.watch("sizes", () => (ui.solved = workAt(work, model.get("sizes"))));
  ui.watch("selected", () => {
    ui.selected = new Set(model.get("selected"));
    ui.mark("yv-selected", ui.selected);
    ui.emit("selection", selecting);
  });

  const graph = graphView(ui);
  ui.on("drawn", () => ui.mark("yv-selected", ui.selected, graph.canvas));
  const search = searchView(ui, graph);
  const form = chooser(ui, "form", "graph", () => ["authored", "decomposed", "optimized"]);
  const colour = chooser(ui, "colour", "colour", () => model.get("colour_names"));
  ui.watch("colour_names", colour.show);
  root.append(
    ...controlsView(ui),
    trouble,
    make("div", { className: "yv-row" }, search.input, search.count, make("span", { className: "yv-gap" }), form.element, colour.element, graph.tools),
    make("div", { className: "yv-split" }, graph.canvas, detailsView(ui, graph)),
    make("div", { className: "yv-row" }, colourView(ui, graph), make("span", { className: "yv-gap" }), note(caption)),
    timelineView(ui),
    ...tabsView(ui),
  );

  const linked = (event) => !graph.canvas.contains(event.target) && event.target.closest("[data-nodes]");
  root.addEventListener("click", (event) => linked(event) && ui.select(idsOf(linked(event)), linked(event)));
  root.addEventListener("keydown", (event) => {
    if (event.target.matches("input, select")) return;
    if (event.key === "Escape") ui.select([]);
    if (event.key === "Enter" && event.target.matches("tr, .yv-finding") && linked(event)) event.target.click();
    if (event.key === "/") (event.preventDefault(), search.input.focus());
  });
  root.addEventListener("pointerover", (event) => ui.mark("yv-hover", new Set(idsOf(event.target.closest("[data-nodes]")))));
  root.addEventListener("pointerleave", () => ui.mark("yv-hover", new Set()));
  element.append(root);
  graph.draw().catch(ui.complain);
  return () => subscriptions.forEach(([name, action]) => model.off(name, action));
}
