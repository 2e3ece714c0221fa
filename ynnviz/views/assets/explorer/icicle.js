// The icicle chart: each part of the model is as wide as its share, with its own parts beneath it.
const ICICLE_LEVELS = 4;
const NARROWEST_SHARE = 0.002;
const NEARLY_ALL = 0.8;

/** Gives each part of a tree from parts.py its `parent` and all its `ids`. */
function linkedParts(tree, parent = null) {
  const part = { ...tree, parent };
  part.children = tree.children.map((child) => linkedParts(child, part));
  part.ids = [...tree.own, ...part.children.flatMap((child) => child.ids)].sort((a, b) => a - b);
  return part;
}

const partsUnder = (part) => [part, ...part.children.flatMap(partsUnder)];
const partsDownTo = (part) => (part ? [...partsDownTo(part.parent), part] : []);

function icicleView(ui) {
  const { role, module, colours } = ui.get("overview").parts['["parts"]'].value;
  const trees = { role: linkedParts(role), module: linkedParts(module) };
  const roleOf = new Map(trees.role.children.flatMap((part) => part.ids.map((id) => [id, part.name])));
  const measures = {
    time: { amounts: () => ui.run().times.map((time) => time?.[0] ?? 0), format: duration },
    FLOPs: { amounts: () => ui.solved.flops, format: (number) => quantity(number, "FLOP") },
    bytes: { amounts: () => ui.solved.bytes, format: byteSize },
    weights: { amounts: () => ui.work.nodes.map((node) => node.weights), format: byteSize },
  };
  const summary = make("b", { className: "yv-summary" });
  const trail = make("nav", { className: "yv-trail", "aria-label": "Zoomed part" });
  const chart = make("div", { className: "yv-icicle" });
  const grouping = make("select", { "aria-label": "parts by", onchange: () => zoom(trees[grouping.value]) },
    Object.keys(trees).map((name) => make("option", {}, name)));
  const measure = make("select", { "aria-label": "share of", onchange: () => show() });
  let zoomed = trees.role;
  let overlay = null;

  function zoom(part) {
    const hadFocus = chart.contains(document.activeElement) || trail.contains(document.activeElement);
    zoomed = part;
    show();
    if (hadFocus) (chart.firstChild ?? trail.lastChild)?.focus({ preventScroll: true });
  }

  function mainRole(part, amounts) {
    const totals = new Map();
    for (const id of part.ids) totals.set(roleOf.get(id), (totals.get(roleOf.get(id)) ?? 0) + amounts[id]);
    const whole = sum([...totals.values()]);
    return [...totals].find(([, total]) => total > NEARLY_ALL * whole)?.[0] ?? "other";
  }

  function show() {
    const { format } = measures[measure.value];
    const amounts = measures[measure.value].amounts();
    const total = (part) => sum(part.ids.map((id) => amounts[id]));
    const ranked = (part) => part.children.map((child) => ({ child, amount: total(child) }))
      .filter(({ amount }) => amount > 0).sort((a, b) => b.amount - a.amount);
    const [whole, width] = [total(trees.role), total(zoomed)];
    let levels = 1;

    function block(part, amount, start, level) {
      const [[fill, ink], remark] = overlay?.get(part) ?? [[colours[mainRole(part, amounts)], "#14181d"], ""];
      const place = `left:${(100 * start) / width}%;width:${(100 * amount) / width}%;top:calc(${level} * var(--yv-level))`;
      const figures = [format(amount), percent(amount / whole), remark].filter(Boolean).join(" · ");
      levels = Math.max(levels, level + 1);
      return make("button", {
        style: `${place};background:${fill};color:${ink}`,
        title: `${part.path}\n${figures}`,
        "data-nodes": part.ids.join(" "),
        "data-whole": "",
        ondblclick: () => part.children.length && zoom(part),
        onkeyup: (event) => {
          if (event.key === "+" && part.children.length) zoom(part);
          if (event.key === "-") zoom(zoomed.parent ?? zoomed);
        },
      }, make("span", {}, `${part.name} ${remark || percent(amount / whole)}`));
    }

    function* blocks(parent, start, level) {
      for (const { child, amount } of level < ICICLE_LEVELS ? ranked(parent) : []) {
        if (amount < NARROWEST_SHARE * width) return;
        yield block(child, amount, start, level);
        yield* blocks(child, start, level + 1);
        start += amount;
      }
    }

    chart.replaceChildren(...blocks(zoomed, 0, 0));
    chart.style.height = `calc(${levels} * var(--yv-level))`;
    summary.textContent = ranked(trees.role).slice(0, 4).map(({ child, amount }) => `${child.name} ${percent(amount / whole)}`).join(", ");
    trail.replaceChildren(...(zoomed.parent ? partsDownTo(zoomed).map((part) => button(part.name, "Zoom out to here", () => zoom(part))) : [note("Double-click a part to zoom in.")]));
    walkable(chart, "button");
    ui.mark("yv-selected", ui.selected, chart);
  }

  function offerMeasures() {
    const names = Object.keys(measures).filter((name) => name !== "time" || ui.run());
    if (measure.length !== names.length) measure.replaceChildren(...names.map((name) => make("option", {}, name)));
    show();
  }

  // `paintsOf` colours sets of operators by their error, or by the user's own numbers.
  ui.on("painted", (paintsOf) => {
    if (!paintsOf && !overlay) return;
    const parts = Object.values(trees).flatMap(partsUnder);
    overlay = paintsOf ? new Map(paintsOf(parts.map((part) => part.ids)).map((paint, place) => [parts[place], paint])) : null;
    show();
  });
  for (const name of ["run", "sizes"]) ui.watch(name, offerMeasures);
  offerMeasures();

  const heading = make("div", { className: "yv-row" }, summary, trail, make("span", { className: "yv-gap" }),
    make("label", {}, "share of", measure), make("label", {}, "by", grouping));
  const isSelection = (part) => part.ids.length === ui.selected.size && part.ids.every((id) => ui.selected.has(id));
  return {
    element: make("section", { className: "yv-parts" }, heading, chart),
    selectedPart: () => [trees[grouping.value], trees.module].flatMap(partsUnder).find(isSelection)?.path,
  };
}
