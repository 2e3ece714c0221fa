// The tabs under the graph. A tab's contents are made when it is shown.
function scrollToSelected(box) {
  const kernel = box.querySelector(".yv-opened:has(.yv-selected)");
  if (kernel) return box.scrollBy(0, kernel.getBoundingClientRect().top - box.getBoundingClientRect().top - 4);
  const first = box.querySelector(".yv-selected");
  if (!first) return;
  first.closest("details")?.setAttribute("open", "");
  const [inner, outer] = [first.getBoundingClientRect(), box.getBoundingClientRect()];
  const shift = (low, high, margin) => (inner[low] >= outer[low] + margin && inner[low] + 20 <= outer[high] ? 0 : inner[low] - outer[low] - (outer[high] - outer[low]) / 4);
  box.scrollBy(shift("left", "right", 0), shift("top", "bottom", box.querySelector("thead")?.offsetHeight ?? 0));
}

// A finding's button tries its remedy on the run on show, which becomes the baseline.
async function findingsTab(ui) {
  const run = ui.get("run");
  const list = make("div", { innerHTML: await ui.part("findings", run) });
  for (const control of list.querySelectorAll("[data-remedy]")) {
    control.hidden = !ui.live;
    control.onclick = (event) => event.detail < 2 && ui.send({ remedy: JSON.parse(control.dataset.remedy), run });
  }
  return [list];
}

function tabsView(ui) {
  const strip = make("div", { className: "yv-tabs", role: "tablist" });
  const pane = make("div", { className: "yv-pane", role: "tabpanel", tabIndex: 0 });
  const orders = { Operators: { down: true }, Types: { down: true } };
  const drawn = async (...key) => [make("div", { innerHTML: await ui.part(...key) })];
  const ownRun = () => ui.run() && !ui.run().device;
  let [current, ticket, timer] = ["Operators", 0, 0];

  const tabs = {
    Operators: { contents: () => operatorTable(ui, orders.Operators, show) },
    Types: { contents: () => typeTable(ui, orders.Types, show) },
    Source: { when: () => ui.get("overview").hasLines, contents: () => sourceTable(ui) },
    Findings: { when: ownRun, contents: () => findingsTab(ui) },
    Loops: { when: () => !ui.run()?.device, contents: () => loopsTab(ui) },
    Memory: {
      when: ownRun,
      contents: () => (ui.live && ui.solved.problem ? [note("These sizes do not fit the graph.")] : drawn("memory", ui.get("run"), ...(ui.live ? [ui.get("sizes")] : []))),
    },
    Roofline: { when: ownRun, contents: () => drawn("roofline", ui.get("run")) },
    Unmatched: { when: () => ui.run()?.device, contents: () => drawn("unmatched", ui.get("run")) },
    Runs: { when: () => ui.run(), contents: async () => [runTable(ui), ...(await drawn("spread", ui.get("runs").length))] },
  };

  // `focus` is the title of a control that had the focus, and is about to be replaced.
  async function show(focus = pane.contains(document.activeElement) && document.activeElement.getAttribute("title")) {
    const [mine, names] = [++ticket, Object.keys(tabs).filter((name) => !tabs[name].when || tabs[name].when())];
    if (!names.includes(current)) current = names[0];
    const wasInPane = pane.contains(document.activeElement);
    const hadFocus = strip.contains(document.activeElement);
    strip.replaceChildren(...names.map((name) => make("button", { role: "tab", "aria-selected": name === current, onclick: () => open(name) }, name)));
    if (hadFocus) strip.children[names.indexOf(current)].focus();
    pane.setAttribute("aria-busy", true);
    const waiting = setTimeout(() => mine === ticket && pane.replaceChildren(make("p", {}, make("progress"), " Working…")), 200);
    const contents = await (async () => tabs[current].contents())().catch((error) => [failure(error)]);
    clearTimeout(waiting);
    if (mine !== ticket) return;
    pane.replaceChildren(...contents.filter(Boolean));
    pane.setAttribute("aria-label", current);
    pane.setAttribute("aria-busy", false);
    ui.mark("yv-selected", ui.selected, pane);
    if (current !== "Loops") walkable(pane, "[data-nodes]");
    if (wasInPane && !focus) pane.focus({ preventScroll: true });
    if (focus) [...pane.querySelectorAll("[title]")].find((control) => control.title === focus)?.focus();
    else scrollToSelected(pane);
  }

  function open(name) {
    current = name;
    pane.scrollTo(0, 0);
    return show();
  }

  strip.onkeydown = (event) => {
    const next = { ArrowLeft: event.target.previousSibling, ArrowRight: event.target.nextSibling }[event.key];
    next?.click();
  };
  for (const name of ["run", "runs"]) ui.watch(name, () => show());
  ui.watch("baseline", () => current === "Runs" && show());
  ui.watch("sizes", () => {
    clearTimeout(timer);
    if (current in orders || current === "Source") show();
    else if (current === "Memory" && ui.live) timer = setTimeout(show, 80);
  });
  ui.on("selection", (source) => {
    if (source instanceof Node && pane.contains(source)) return;
    if (current === "Operators" && ui.selected.size && !pane.querySelector(".yv-selected")) show();
    else if (current === "Loops" && ui.selected.size) show();
    else scrollToSelected(pane);
  });
  show();
  return [strip, pane];
}
