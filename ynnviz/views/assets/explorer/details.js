// The details of the selection, and tracing what feeds it and what it feeds.
const MOST_LINKS = 40;

function detailsView(ui, graph, selectionName) {
  const panel = make("aside", { className: "yv-panel", tabIndex: 0, "aria-label": "Details" });
  const { nodes } = ui.work;
  const neighbours = { Producers: (id) => nodes[id].producers, Consumers: (id) => ui.consumers[id] };
  const tracing = new Set();
  const heading = (text) => make("h5", {}, text);

  function links(ids) {
    const link = (id) => make("button", { className: "yv-link", "data-nodes": id }, nodes[id].name);
    const more = ids.length > MOST_LINKS && ` and ${ids.length - MOST_LINKS} more`;
    return make("p", { className: "yv-links" }, ids.slice(0, MOST_LINKS).map(link), more);
  }

  function trace() {
    const reached = new Set(ui.selected);
    for (const direction of tracing) {
      const found = new Set(ui.selected);
      for (const id of found) for (const next of neighbours[direction](id)) found.add(next);
      for (const id of found) reached.add(id);
    }
    graph.canvas.classList.toggle("yv-tracing", tracing.size > 0 && ui.selected.size > 0);
    ui.mark("yv-traced", reached, graph.canvas);
  }

  function tracer(direction) {
    const control = button(`Trace ${direction.toLowerCase()}`, "Dim everything else", () => {
      if (!tracing.delete(direction)) tracing.add(direction);
      control.setAttribute("aria-pressed", tracing.has(direction));
      trace();
    });
    control.setAttribute("aria-pressed", tracing.has(direction));
    return control;
  }

  function figures(ids) {
    const [time, total] = [timeOf(ui.run(), ids), (numbers) => sum(ids.map((id) => numbers[id]))];
    const rows = [["work", `${quantity(total(ui.solved.flops), "FLOP")} · ${byteSize(total(ui.solved.bytes))}`]];
    if (ids.length === 1) rows.unshift(["result", ui.solved.types[ids[0]]]);
    if (time) {
      rows.push(["time", `${time.text} · ${percent(time.share)} · ${time.measured ? "measured" : "apportioned"}`]);
      rows.push(["middle half", `${duration(time.spread[1])} – ${duration(time.spread[2])}`]);
    } else if (ui.run()) rows.push(["time", "none of its own"]);
    return make("dl", {}, rows.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
  }

  function debuggerEntry(id) {
    if (ui.live) return make("p", {}, button("Open in the debugger", "Explain this operator's result", () => ui.send({ debug: id })));
    return note("In a notebook, g.inspect(feeds).explore() opens the debugger.");
  }

  async function show() {
    const ids = [...ui.selected];
    trace();
    if (panel.contains(document.activeElement)) panel.focus({ preventScroll: true });
    if (!ids.length) {
      const keys = "In the graph, drag to pan and Ctrl + wheel to zoom. The arrow keys walk it, Enter opens a group, Backspace closes one and / searches.";
      return panel.replaceChildren(make("h4", {}, "Nothing selected"), note("Click a box, loop, buffer, row or time slice to select its operators in every view."), note(keys));
    }
    const outside = (list) => [...new Set(list)].filter((id) => !ui.selected.has(id));
    const sharers = outside((ui.run()?.shared ?? []).filter((stage) => stage.some((id) => ui.selected.has(id))).flat());
    const lists = [["Operators", ids.length > 1 ? ids : []], ["Fused with", sharers]];
    for (const [direction, next] of Object.entries(neighbours)) lists.push([direction, outside(ids.flatMap(next))]);
    const [one, more] = [ids.length === 1 && nodes[ids[0]], make("div")];
    panel.replaceChildren(
      make("h4", {}, one ? `${one.label} '${one.name}'` : [selectionName(), plural(ids.length, "operator")].filter(Boolean).join(": ")),
      figures(ids),
      make("p", { className: "yv-row" }, Object.keys(neighbours).map(tracer)),
      more,
      ...lists.filter(([, list]) => list.length).flatMap(([title, list]) => [heading(title), links(list)]),
      one ? debuggerEntry(ids[0]) : "",
    );
    if (!one) return;
    const [details, residences] = await Promise.all([ui.part("details", ids[0]), ui.run() ? ui.part("residences", ui.get("run")) : {}]);
    more.innerHTML = details;
    if (residences[ids[0]]) more.prepend(heading("Memory"), make("p", {}, `Its result lives ${residences[ids[0]]}.`));
  }

  ui.on("selection", show);
  ui.on("drawn", trace);
  for (const name of ["sizes", "run"]) ui.watch(name, show);
  show().catch(ui.complain);
  return panel;
}
