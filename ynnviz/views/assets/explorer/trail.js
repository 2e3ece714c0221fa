// The breadcrumb: the groups of the graph that hold the selection, outermost first.

/** The group and those around it, outermost first. The whole graph is group 0, and is left out. */
function groupsDownTo(form, group) {
  return group ? [...groupsDownTo(form, form.parents[group]), group] : [];
}

function idsInGroup(form, group) {
  const nodes = form.nodes.filter((node) => groupsDownTo(form, node.group).includes(group));
  return [...new Set(nodes.flatMap((node) => node.ids))].sort((a, b) => a - b);
}

function groupsAround(form, selected) {
  const paths = form.nodes.filter((node) => node.ids.some((id) => selected.has(id))).map((node) => groupsDownTo(form, node.group));
  return (paths[0] ?? []).filter((group, depth) => paths.every((path) => path[depth] === group));
}

/** The title of the group that is exactly the selection, if there is one. */
function selectedGroup(form, selected) {
  const group = form && groupsAround(form, selected).at(-1);
  return group && idsInGroup(form, group).length === selected.size ? form.titles[group] : undefined;
}

function trailView(ui, graph) {
  const trail = make("nav", { className: "yv-trail", "aria-label": "Breadcrumb" });

  function show() {
    const form = graph.form();
    if (!form) return;
    const hadFocus = trail.contains(document.activeElement);
    const crumb = (group) => button(form.titles[group], "Select this group", () => ui.select(idsInGroup(form, group)));
    trail.replaceChildren(
      button(form.titles[0] || "model", "Clear the selection", () => ui.select([])),
      ...groupsAround(form, ui.selected).map(crumb),
    );
    if (hadFocus) trail.lastChild.focus();
  }

  ui.on("selection", show);
  ui.on("drawn", show);
  return trail;
}
