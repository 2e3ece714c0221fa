// What each thread did, tile by tile. The hatched ground that shows between the slices is idle time.
function timelineView(ui) {
  const names = make("div", { className: "yv-threads" });
  const [lanes, axis] = [make("div"), make("div", { className: "yv-axis" })];
  const track = make("div", {}, lanes, axis);
  const scroller = make("div", { className: "yv-scroll", tabIndex: 0, "aria-label": "Timeline. + and − zoom, and the arrow keys scroll." }, track);
  let [end, scale] = [1, 1];

  function ticks() {
    const width = scroller.clientWidth * scale;
    if (!width) return;
    const rough = (90 * end) / width;
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
    const [unit, size] = end >= 1e9 ? ["s", 1e9] : end >= 1e6 ? ["ms", 1e6] : ["µs", 1e3];
    const [first, last] = [scroller.scrollLeft, scroller.scrollLeft + scroller.clientWidth - 55].map((x) => (x * end) / width / step);
    axis.replaceChildren();
    for (let tick = Math.ceil(first); tick <= last; tick++) {
      axis.append(make("span", { style: `left:${(100 * tick * step) / end}%` }, `${Number(((tick * step) / size).toPrecision(8))} ${unit}`));
    }
  }

  function zoom(factor, x = scroller.clientWidth / 2) {
    const [before, left] = [scale, scroller.scrollLeft];
    scale = Math.min(Math.max(scale * factor, 1), 4096);
    track.style.width = `${100 * scale}%`;
    scroller.scrollLeft = ((left + x) * scale) / before - x;
    ticks();
  }

  const tools = [button("+", "Zoom the timeline in", () => zoom(2)), button("−", "Zoom the timeline out", () => zoom(0.5)), button("Fit", "Show the whole run", () => zoom(0))];
  const section = make("section", { className: "yv-timeline", hidden: true },
    make("div", { className: "yv-row" }, make("b", {}, "Timeline"), note("time since the start of the run closest to the median · hatching is idle time"), make("span", { className: "yv-gap" }), tools),
    make("div", { className: "yv-lanes" }, names, scroller));

  async function show() {
    const run = ui.get("run");
    if (run === null) return;
    const { threads, kernels, slices } = await ui.part("timeline", run);
    if (run !== ui.get("run")) return;
    section.hidden = !slices.length;
    end = largest(slices.map((slice) => slice[4]), 1);
    const rows = Array.from({ length: threads }, () => ({ lane: make("div", { className: "yv-lane" }), busy: 0 }));
    for (const [index, thread, tiles, start, stop] of slices) {
      const { name, label, ids, fill, ink } = kernels[index];
      const style = `left:${(100 * start) / end}%;width:${(100 * (stop - start)) / end}%;background-color:${fill};color:${ink}`;
      const title = `kernel ${name}\n${label}\n${plural(tiles, "tile")} in ${duration(stop - start)}, from ${duration(start)}`;
      rows[thread].lane.append(make("i", { style, title, "data-nodes": ids.join(" ") }, make("span", {}, tiles > 1 ? `${label} · ${tiles} tiles` : label)));
      rows[thread].busy += stop - start;
    }
    lanes.replaceChildren(...rows.map((row) => row.lane));
    names.replaceChildren(...rows.map((row, thread) => make("div", {}, `thread ${thread} · ${percent(1 - row.busy / end)} idle`)));
    walkable(lanes, "i");
    zoom(0);
    ui.mark("yv-selected", ui.selected, section);
  }

  scroller.onscroll = ticks;
  scroller.onkeydown = (event) => {
    const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0 }[event.key];
    if (factor !== undefined) zoom(factor);
  };
  scroller.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 200), event.clientX - scroller.getBoundingClientRect().x);
  }, { passive: false });
  new ResizeObserver(ticks).observe(scroller);
  ui.on("selection", (source) => section.contains(source instanceof Node ? source : null) || scrollToSelected(scroller));
  ui.watch("run", show);
  show().catch(ui.complain);
  return section;
}
