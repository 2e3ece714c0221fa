// The anywidget module of widgets/canvas.py. It follows interact.js.
function render({ model, el }) {
  const root = Object.assign(document.createElement("div"), { className: "ynnviz tex2jax_ignore mathjax_ignore" });
  root.setAttribute("data-lm-suppress-shortcuts", "true"); // JupyterLab then leaves its keys alone.
  const refresh = interact(root);
  function show() {
    const places = [...root.querySelectorAll(".yv-canvas")].map((canvas) => ({ left: canvas.scrollLeft, top: canvas.scrollTop }));
    root.innerHTML = model.get("html");
    refresh();
    root.querySelectorAll(".yv-canvas").forEach((canvas, index) => canvas.scrollTo(places[index]));
  }
  el.append(root);
  model.on("change:html", show);
  show();
}

export default { render };
