// Hover, selection, pan and zoom for everything under `root`. Elements name their nodes in data-nodes.
// Returns a function to call after the contents of `root` have been replaced.
function interact(root) {
  const details = Object.assign(document.createElement("div"), { className: "yv-details", role: "status" });
  const idsOf = (element) => element?.dataset.nodes.split(" ") ?? [];
  let selected = [];
  let drag = null;

  function mark(name, ids) {
    const wanted = new Set(ids);
    for (const element of root.querySelectorAll("[data-nodes]")) {
      element.classList.toggle(name, idsOf(element).some((id) => wanted.has(id)));
    }
  }

  function select(element) {
    selected = idsOf(element);
    mark("yv-selected", selected);
    details.textContent = element?.querySelector("title")?.textContent ?? element?.title ?? "";
    for (const box of root.querySelectorAll(".yv-canvas, .yv-nest")) {
      const first = box.querySelector(".yv-selected");
      if (!first || box.contains(element)) continue;
      first.closest("details")?.setAttribute("open", "");
      const [inner, outer] = [first.getBoundingClientRect(), box.getBoundingClientRect()];
      box.scrollBy(inner.x - outer.x - outer.width / 3, inner.y - outer.y - outer.height / 3);
    }
  }

  // Scales the drawing about a point of the window. With no factor, the whole drawing fits in its box.
  function zoom(canvas, factor, x, y) {
    const svg = canvas.querySelector("svg");
    const [before, box] = [svg.getBoundingClientRect(), canvas.getBoundingClientRect()];
    const fit = Math.min((canvas.clientWidth - 14) / before.width, (box.height - 16) / before.height);
    const scale = Math.min(Math.max(factor ?? 0, fit), Math.max(fit, (12 * svg.viewBox.baseVal.width) / before.width));
    canvas.style.height = `${box.height}px`;
    Object.assign(svg.style, { width: `${before.width * scale}px`, minWidth: "0", maxWidth: "none" });
    const after = svg.getBoundingClientRect();
    x ??= box.x + box.width / 2;
    y ??= box.y + box.height / 2;
    canvas.scrollBy(after.x + (x - before.x) * scale - x, after.y + (y - before.y) * scale - y);
  }

  function refresh() {
    for (const canvas of root.querySelectorAll(".yv-canvas:not([tabindex])")) {
      const tools = Object.assign(document.createElement("div"), { className: "yv-tools" });
      for (const [textContent, title, factor] of [["+", "Zoom in", 1.4], ["−", "Zoom out", 1 / 1.4], ["fit", "Show all"]]) {
        const onclick = () => zoom(canvas, factor);
        tools.append(Object.assign(document.createElement("button"), { textContent, title, onclick }));
      }
      canvas.tabIndex = 0;
      canvas.before(tools);
    }
    details.textContent = "";
    root.append(details);
    mark("yv-selected", selected);
  }

  root.addEventListener("pointerover", (event) => mark("yv-hover", idsOf(event.target.closest("[data-nodes]"))));
  root.addEventListener("pointerleave", () => mark("yv-hover", []));
  root.addEventListener("pointerdown", (event) => {
    drag = { canvas: event.target.closest("svg")?.closest(".yv-canvas"), distance: 0 };
  });
  root.addEventListener("pointermove", (event) => {
    if (!drag?.canvas || event.buttons !== 1 || event.pointerType !== "mouse") return;
    drag.distance += Math.abs(event.movementX) + Math.abs(event.movementY);
    drag.canvas.scrollBy(-event.movementX, -event.movementY);
    getSelection().removeAllRanges();
  });
  root.addEventListener("click", (event) => {
    if (drag?.distance > 4 || event.target.closest(".yv-tools, .yv-details")) return;
    select(event.target.closest("[data-nodes]"));
  });
  root.addEventListener("keydown", (event) => event.key === "Escape" && select(null));
  root.addEventListener("wheel", (event) => {
    const canvas = event.target.closest(".yv-canvas");
    if (!canvas || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    zoom(canvas, Math.exp(-event.deltaY / 300), event.clientX, event.clientY);
  }, { passive: false });

  root.classList.add("yv-live");
  refresh();
  return refresh;
}
