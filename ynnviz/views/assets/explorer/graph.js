// The graph: pan, zoom, groups that open and close, and the keys that walk it.
function graphView(ui) {
  const hint = "Graph. Arrow keys walk it, Enter opens a group, Backspace closes one, and +, − and 0 zoom.";
  const canvas = make("div", { className: "yv-stage", tabIndex: 0, role: "application", "aria-label": hint });
  canvas.innerHTML = '<svg xml:space="preserve"><g></g></svg>';
  const sheet = canvas.querySelector("g");
  // Each form keeps its open groups, and the place and the selection at which it was left.
  const [opened, places] = [new Map(), new Map()];
  let room = { width: 0, height: 0 };
  let drawing = { width: 1, height: 1, svg: "" };
  let [form, open, ticket, drag, fitted] = [null, new Set(), 0, null, false];
  let view = { x: 0, y: 0, scale: 1 };

  function move(x, y, scale = view.scale) {
    const within = (at, length, room) => Math.min(Math.max(at, 60 - length * scale), room - 60);
    view = { x: within(x, drawing.width, canvas.clientWidth), y: within(y, drawing.height, canvas.clientHeight), scale };
    sheet.setAttribute("transform", `translate(${view.x},${view.y}) scale(${scale})`);
  }

  const wholeScale = () => Math.min(canvas.clientWidth / drawing.width, canvas.clientHeight / drawing.height, 1.1);

  function fit(least = 0) {
    if (!canvas.clientWidth) return;
    const scale = Math.max(wholeScale(), least);
    const [x, y] = [canvas.clientWidth - drawing.width * scale, canvas.clientHeight - drawing.height * scale];
    move(Math.max(x / 2, 0), Math.max(y / 2, 0), scale);
    fitted = true;
  }

  // At first the text stays legible, even if not everything then fits. An open group is what must show.
  function start() {
    fit(wholeScale() >= 0.62 ? 0 : Math.max(Math.min(canvas.clientWidth / drawing.width, 0.85), 0.68));
    if (!canvas.clientWidth) return;
    const top = view.y;
    bringIn(sheet.querySelector(".yv-outline"));
    move(view.x, top);
  }

  function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const scale = Math.min(Math.max(view.scale * factor, wholeScale() / 2), 4);
    move(x - ((x - view.x) * scale) / view.scale, y - ((y - view.y) * scale) / view.scale, scale);
  }

  function bringIn(element) {
    if (!element) return;
    const [inner, outer] = [element.getBoundingClientRect(), canvas.getBoundingClientRect()];
    const shift = (low, high) => (inner[low] >= outer[low] && inner[high] <= outer[high] ? 0
      : Math.max((outer[low] + outer[high] - inner[low] - inner[high]) / 2, outer[low] + 12 - inner[low]));
    move(view.x + shift("left", "right"), view.y + shift("top", "bottom"));
  }

  // Keeps the middle of a view that was made for another size of canvas, and some box in sight.
  function resume(place) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const [dx, dy] = [(width - place.room.width) / 2, (height - place.room.height) / 2];
    move(place.view.x + dx, place.view.y + dy, place.view.scale);
    if (!dx && !dy) return;
    const outer = canvas.getBoundingClientRect();
    const distance = (box) => {
      const inner = box.getBoundingClientRect();
      return Math.hypot(inner.left + inner.right - outer.left - outer.right, inner.top + inner.bottom - outer.top - outer.bottom);
    };
    const boxes = [...sheet.querySelectorAll(".yv-node, .yv-run")].map((box) => ({ box, distance: distance(box) }));
    bringIn(boxes.sort((a, b) => a.distance - b.distance)[0]?.box);
  }

  function resized() {
    if (!canvas.clientWidth) return;
    if (form && !fitted) start();
    else if (form && room.width) resume({ view, room });
    room = { width: canvas.clientWidth, height: canvas.clientHeight };
  }

  function retype() {
    const { typeText } = solve(form, ui.get("sizes"));
    for (const text of sheet.querySelectorAll('[data-key]:not([data-key="note"])')) text.textContent = typeText(text.dataset.key);
  }

  async function draw() {
    const [mine, name] = [++ticket, ui.get("form")];
    const next = await ui.part("form", name);
    if (!opened.has(name)) opened.set(name, new Set(next.open));
    const wanted = opened.get(name);
    const levels = new Map();
    await Promise.all([...wanted].map(async (index) => levels.set(index, await ui.part("level", name, index))));
    if (mine !== ticket) return;
    const isNew = form !== next;
    if (isNew && form) places.set(form, { view, room, selected: ui.selected });
    [form, open, drawing] = [next, wanted, nested(levels, 0)];
    sheet.innerHTML = drawing.svg;
    tools.at(-1).disabled = open.size === 1;
    retype();
    if (isNew && places.has(form)) resume(places.get(form));
    else if (isNew) start();
    ui.emit("drawn");
  }

  async function toggle(group) {
    const element = () => sheet.querySelector(`[data-group="${group}"]`);
    const before = element().getBoundingClientRect();
    if (!open.delete(group)) open.add(group);
    await draw();
    const after = element()?.getBoundingClientRect() ?? before;
    move(view.x + (before.left + before.right - after.left - after.right) / 2, view.y + before.top - after.top);
    bringIn(element());
  }

  // Opens the groups around a node of this form, and pans to it.
  async function reveal(node) {
    const closed = groupsDownTo(form, node?.group).filter((group) => !open.has(group));
    for (const group of closed) open.add(group);
    if (closed.length) await draw();
    bringIn(sheet.querySelector(".yv-node.yv-selected") ?? sheet.querySelector(".yv-selected"));
  }

  const firstSelected = () => form?.nodes.find((node) => node.ids.some((id) => ui.selected.has(id)));

  function walk(key) {
    const [ids, nodes] = [[...ui.selected], ui.work.nodes];
    if (!nodes.length) return;
    const outside = (list) => list.filter((id) => !ui.selected.has(id));
    const choices = {
      ArrowUp: () => outside(ids.flatMap((id) => nodes[id].producers)).at(-1),
      ArrowDown: () => outside(ids.flatMap((id) => ui.consumers[id]))[0],
      ArrowLeft: () => Math.max(ids[0] - 1, 0),
      ArrowRight: () => Math.min(ids.at(-1) + 1, nodes.length - 1),
    };
    const next = ids.length ? choices[key]() : 0;
    if (next !== undefined) ui.select([next]);
  }

  const zooms = { "+": () => zoom(1.3), "=": () => zoom(1.3), "-": () => zoom(1 / 1.3), 0: () => fit() };
  const pans = { ArrowUp: [0, 80], ArrowDown: [0, -80], ArrowLeft: [80, 0], ArrowRight: [-80, 0] };
  canvas.onkeydown = ui.guarded(async (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || !(key in zooms || key in pans || key === "Enter" || key === "Backspace")) return;
    event.preventDefault();
    if (key in zooms) return zooms[key]();
    if (key in pans) return event.shiftKey ? move(view.x + pans[key][0], view.y + pans[key][1]) : walk(key);
    const around = groupsDownTo(form, firstSelected()?.group);
    const shut = around.findIndex((group) => !open.has(group));
    const group = key === "Enter" ? around[shut] : around[(shut < 0 ? around.length : shut) - 1];
    if (group) await toggle(group);
  });
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, y: event.clientY, from: view, far: false };
    canvas.focus({ preventScroll: true });
  };
  canvas.onpointermove = (event) => {
    if (!drag || event.buttons !== 1) return;
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.far ||= Math.abs(dx) + Math.abs(dy) > 4;
    if (!drag.far) return;
    canvas.setPointerCapture(event.pointerId);
    move(drag.from.x + dx, drag.from.y + dy);
  };
  canvas.onclick = ui.guarded(async (event) => {
    const [handle, dragged] = [event.target.closest("[data-toggle]"), drag?.far];
    drag = null;
    if (handle && !dragged) await toggle(Number(handle.dataset.toggle));
    else if (!dragged) ui.select(idsOf(event.target.closest("[data-nodes]")), canvas);
  });
  canvas.ondblclick = ui.guarded(async (event) => {
    const group = event.target.closest(".yv-run")?.parentNode.dataset.group;
    if (group) await toggle(Number(group));
  });
  // Until the graph is clicked, a plain wheel scrolls the page past it.
  canvas.addEventListener("wheel", (event) => {
    const [box, zooming] = [canvas.getBoundingClientRect(), event.ctrlKey || event.metaKey];
    if (!zooming && !canvas.matches(":focus")) return;
    event.preventDefault();
    if (zooming) zoom(Math.exp(-event.deltaY / 300), event.clientX - box.x, event.clientY - box.y);
    else move(view.x - event.deltaX, view.y - event.deltaY);
  }, { passive: false });
  new ResizeObserver(resized).observe(canvas);

  ui.watch("form", async () => {
    await draw();
    if (places.get(form)?.selected !== ui.selected) await reveal(firstSelected());
  });
  ui.watch("sizes", () => form && retype());
  ui.on("selection", async (source) => {
    if (source === canvas || !form || !ui.selected.size) return;
    // A whole module is shown as its group, and not by opening every group down to its first operator.
    const isModule = !source?.node && ui.selected.size > 1 && (source?.hasAttribute?.("data-whole") || selectedGroup(form, ui.selected));
    await reveal(isModule ? { group: groupsAround(form, ui.selected).at(-1) } : source?.node ?? firstSelected());
  });
  const tools = [
    button("+", "Zoom in", () => zoom(1.3)),
    button("−", "Zoom out", () => zoom(1 / 1.3)),
    button("Fit", "Show the whole graph", () => fit()),
    button("Close groups", "Close every group", ui.guarded(async () => {
      canvas.focus({ preventScroll: true }); // This button is about to be disabled.
      opened.set(ui.get("form"), new Set([0]));
      await draw();
      start();
    })),
  ];
  return { canvas, tools, form: () => form, draw: async () => (await draw(), ui.selected.size && reveal(firstSelected())) };
}
