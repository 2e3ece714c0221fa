// Sortable tables of operators and of operator types, and the tables of source lines and of runs.
const FIRST_ROWS = 150;

function shareBar(time, longest) {
  const bar = make("i", { className: time.measured ? "" : "yv-apportioned", style: `width:${(70 * time.spread[0]) / longest}px` });
  return make("span", { className: "yv-bar" }, bar, percent(time.share));
}

// `order` is {column, down, all}, and outlasts the table. A row is {ids, name, kind}.
function workTable(ui, titles, rows, order, redraw) {
  const run = ui.run();
  for (const row of rows) {
    row.time = timeOf(run, row.ids);
    [row.flops, row.bytes] = [ui.solved.flops, ui.solved.bytes].map((numbers) => sum(row.ids.map((id) => numbers[id])));
  }
  const longest = largest(rows.map((row) => row.time?.spread[0] ?? 0)) || 1;
  const ns = (row) => row.time?.spread[0] ?? 0;
  const columns = [
    ...titles.map((title, place) => ({ title, key: (row) => row.words[place], cell: (row) => String(row.words[place]) })),
    run && { title: "Time", key: ns, cell: (row) => row.time?.text ?? "–", number: true },
    run && { title: "Share", key: ns, cell: (row) => (row.time ? shareBar(row.time, longest) : "") },
    { title: "FLOPs", key: (row) => row.flops, cell: (row) => quantity(row.flops, "FLOP"), number: true },
    { title: "Bytes", key: (row) => row.bytes, cell: (row) => byteSize(row.bytes), number: true },
  ].filter(Boolean);
  const chosen = columns.find((column) => column.title === order.column) ?? columns.find((column) => column.number);
  const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  rows.sort((a, b) => compare(chosen.key(a), chosen.key(b)) * (order.down ? -1 : 1));

  const header = (column) => {
    const sort = () => {
      Object.assign(order, { column: column.title, down: column === chosen ? !order.down : typeof column.key(rows[0]) !== "string" });
      redraw(`Sort by ${column.title}`);
    };
    const state = column !== chosen ? "none" : order.down ? "descending" : "ascending";
    return make("th", { className: column.number ? "yv-number" : "", "aria-sort": state }, button(column.title, `Sort by ${column.title}`, sort));
  };
  const line = (row) => make("tr", { "data-nodes": row.ids.join(" ") },
    columns.map((column) => make("td", { className: column.number ? "yv-number" : "" }, column.cell(row))));
  const first = [...ui.selected][0];
  const shown = rows.filter((row, place) => order.all || place < FIRST_ROWS || row.ids[0] === first);
  return [
    make("table", {}, make("thead", {}, make("tr", {}, columns.map(header))), make("tbody", {}, shown.map(line))),
    shown.length < rows.length && button(`Show all ${rows.length}`, "", () => redraw(null, (order.all = true))),
    Boolean(run) && note("≈ and a hatched bar mark a time apportioned by FLOPs among the operators of a fused stage. Other times are measured."),
  ];
}

function operatorTable(ui, order, redraw) {
  const rows = ui.work.nodes.map((node, id) => ({ ids: [id], words: [node.name, node.label, ui.solved.types[id]] }));
  return rows.length ? workTable(ui, ["Operator", "Type", "Result"], rows, order, redraw) : [note("This graph has no operators.")];
}

function typeTable(ui, order, redraw) {
  const kinds = new Map(ui.work.nodes.map((node) => [node.label, []]));
  ui.work.nodes.forEach((node, id) => kinds.get(node.label).push(id));
  const rows = [...kinds].map(([label, ids]) => ({ ids, words: [label, ids.length] }));
  return rows.length ? workTable(ui, ["Type", "Count"], rows, order, redraw) : [note("This graph has no operators.")];
}

// The lines that made the graph, in their own order, each with the time of all its calls.
async function sourceTable(ui) {
  const lines = (await ui.part("lines")).map((line) => ({ ...line, time: timeOf(ui.run(), line.ids) }));
  const longest = largest(lines.map((line) => line.time?.spread[0] ?? 0)) || 1;
  const row = ({ place, text, ids, time }) => make("tr", { "data-nodes": ids.join(" ") },
    make("td", { className: "yv-number" }, ui.run() ? time?.text ?? "–" : quantity(sum(ids.map((id) => ui.solved.flops[id])), "FLOP")),
    make("td", {}, time && shareBar(time, longest)),
    make("td", { title: place }, place.split("/").at(-1)),
    make("td", {}, make("code", {}, text)));
  const titles = [ui.run() ? "Time" : "FLOPs", ui.run() ? "Share" : "", "Line", "Source"];
  const heading = make("thead", {}, make("tr", {}, titles.map((title) => make("th", {}, title))));
  return [make("table", { className: "yv-source" }, heading, make("tbody", {}, lines.map(row)))];
}

function runTable(ui) {
  const [runs, baseline] = [ui.get("runs"), ui.get("runs")[ui.get("baseline")]];
  const choice = (name, index) => make("input", {
    type: "radio",
    title: `${name === "run" ? "Show" : "Compare with"} run ${index + 1}`,
    checked: ui.get(name) === index,
    onclick: () => ui.set(name === "run" ? { run: index } : { baseline: index, is_baseline_chosen: true, colour: "change in time" }),
  });
  const change = (run) => {
    if (!baseline || run === baseline) return "";
    const ratio = withinNoise(run.total, baseline.total) ? "" : ` (${digits(run.total[0] / baseline.total[0])} × the time)`;
    return changeText(run.total, baseline.total) + ratio;
  };
  const cells = (run, index) => [
    choice("run", index), runs.length > 1 && choice("baseline", index), `run ${index + 1}: ${run.label}`,
    duration(run.total[0]), `${duration(run.total[1])} – ${duration(run.total[2])}`, change(run),
  ];
  const titles = ["Show", "Baseline", "Run", "Time", "Middle half", "Against the baseline"];
  return make("table", { className: "yv-runs" },
    make("thead", {}, make("tr", {}, titles.map((title) => make("th", {}, title)))),
    make("tbody", {}, runs.map((run, index) => make("tr", {}, cells(run, index).map((cell) => make("td", {}, cell))))));
}
