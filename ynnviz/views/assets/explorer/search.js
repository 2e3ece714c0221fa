// Search by an operator's name or type, or a tensor's name or shape.
// Every word must be found, and Enter steps through the matches.
function searchView(ui, graph) {
  const input = make("input", { type: "search", placeholder: "Name, tensor, type or shape", "aria-label": "Search" });
  const count = make("span", { className: "yv-note yv-count", role: "status" });
  let [matches, place] = [[], -1];

  function search() {
    const form = graph.form();
    if (!form) return;
    const words = input.value.toLowerCase().replace(/(?<=\d)\s*[x×,]\s*(?=\d)/g, ",").split(/\s+/).filter(Boolean);
    const { typeText } = solve(form, ui.get("sizes"));
    const text = (node) => `${node.name} ${node.ids.map((id) => ui.work.nodes[id].name)} ${node.tensors} ${node.label} ${node.types.map(typeText)}`.toLowerCase().replace(/(?<=\d)x(?=\d)/g, ",");
    matches = words.length ? form.nodes.filter((node) => words.every((word) => text(node).includes(word))) : [];
    place = Math.min(place, matches.length - 1);
    count.textContent = !words.length ? "" : place < 0 ? `${matches.length} found` : `${place + 1} of ${matches.length}`;
    ui.mark("yv-found", new Set(matches.flatMap((node) => node.ids)), graph.canvas);
  }

  input.oninput = () => {
    place = -1;
    search();
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || !matches.length) return;
    event.preventDefault();
    place = (event.shiftKey ? Math.max(place, 0) + matches.length - 1 : place + 1) % matches.length;
    ui.select(matches[place].ids, { node: matches[place] });
    search();
  };
  ui.on("drawn", search);
  ui.watch("sizes", search);
  return { input, count };
}
