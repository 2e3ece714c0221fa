// The what-if controls, the headline figures and the status line.
function chooser(ui, name, label, options) {
  const select = make("select", { "aria-label": label, onchange: () => ui.set({ [name]: select.value }) });
  const show = () => select.replaceChildren(...options().map((value) => make("option", { value, selected: value === ui.get(name) }, value)));
  ui.watch(name, show);
  show();
  return { show, select, element: make("label", {}, label, select) };
}

function controlsView(ui, root) {
  const measure = () => ui.solved.problem || ui.send({ measure: true });
  const settled = () => ui.live && ui.get("follow") && measure();

  function slider(label, trait, most, read, write) {
    const limits = { min: Math.min(read(), 1), step: 1 };
    const range = make("input", { type: "range", ...limits, max: most, "aria-label": label });
    const number = make("input", { type: "number", ...limits, "aria-label": `${label}, exactly` });
    const show = () => {
      range.max = Math.max(most, read());
      range.value = number.value = read();
    };
    range.oninput = () => write(Number(range.value));
    range.onchange = settled;
    number.onchange = () => {
      const typed = Number(number.value);
      if (!number.value || !number.validity.valid || typed >= 2 ** 31 || typed === read()) return show();
      write(typed);
      settled();
    };
    number.onkeydown = (event) => event.key === "Enter" && number.onchange();
    ui.watch(trait, show);
    show();
    return make("label", {}, make("span", { title: label }, label), range, number);
  }

  function tick(label, name, title, after) {
    const box = make("input", { type: "checkbox", checked: ui.get(name), onchange: () => (ui.set({ [name]: box.checked }), after?.()) });
    ui.watch(name, () => (box.checked = ui.get(name)));
    return make("label", { title }, box, label);
  }

  const row = make("div", { className: "yv-row yv-controls" }, Object.entries(ui.get("overview").sliders).map(([name, most]) =>
    slider(name, "sizes", most, () => ui.get("sizes")[name], (size) => ui.set({ sizes: { ...ui.get("sizes"), [name]: size } }))));
  const [status, problem] = [make("div", { role: "status" }), make("div")];
  if (ui.live) {
    const precision = chooser(ui, "precision", "precision", () => ui.get("precisions"));
    precision.select.addEventListener("change", settled);
    const again = make("button", { className: "yv-main", onclick: (event) => event.detail < 2 && !ui.get("status").busy && measure() });
    row.append(
      slider("threads", "threads", ui.get("cores"), () => ui.get("threads"), (threads) => ui.set({ threads })),
      precision.element,
      tick("fusion", "fuse", "Let operators share kernels", settled),
      make("span", { className: "yv-row" }, again, tick("follow", "follow", "Measure whenever a control is released")),
    );
    const stop = () => {
      again.focus();
      ui.send({ stop: true });
    };
    const showStatus = () => {
      const { text, busy, done, total, failed } = ui.get("status");
      again.textContent = ui.get("runs").length ? "Measure again" : "Measure";
      again.disabled = Boolean(ui.solved.problem);
      const bar = make("progress", total ? { max: total, value: done } : {});
      if (busy) status.replaceChildren(make("div", { className: "yv-row" }, bar, text, button("Stop", "Stop measuring", stop)));
      else status.replaceChildren(!text ? "" : failed ? failure({ message: text }) : note(text));
    };
    for (const name of ["status", "runs", "sizes"]) ui.watch(name, showStatus);
    showStatus();
  }

  const facts = make("div", { className: "yv-facts" });
  function showFacts() {
    const [run, sizes, { flops, peak, problem: complaint }] = [ui.run(), ui.get("sizes"), ui.solved];
    const differs = ([name, value]) => ui.live && ui.get(name) !== value;
    const stale = Boolean(run) && (!ui.hasSizesOf(run) || Object.entries(run.settings).some(differs));
    root.classList.toggle("yv-outdated", stale);
    const fact = (className) => ([label, value]) => make("div", { className }, make("b", {}, value), make("span", {}, label));
    const predicted = [["work", quantity(sum(flops), "FLOP")], ["peak bytes, unfused", byteSize(peak)]];
    facts.replaceChildren(...predicted.map(fact(complaint ? "yv-stale" : "")), ...(run?.facts ?? []).map(fact(stale ? "yv-stale" : "")));
    const settings = Object.keys(ui.get("overview").sliders).map((name) => `${name} = ${sizes[name]}`).join(", ");
    problem.replaceChildren(complaint ? failure({ message: `${complaint} Here ${settings}.` }) : stale ? note(`The times were measured at ${run.label}, which the controls do not match.`) : "");
  }
  for (const name of [...SETTINGS, "run"]) ui.watch(name, showFacts);
  showFacts();
  return [row, facts, make("div", { className: "yv-row yv-messages" }, status, problem)];
}
