// Colours, notes and the legend for the boxes in view. None of it needs a new layout.
function colourView(ui, graph) {
  const legend = make("div", { className: "yv-legend" });
  const { heat, diverging, none: [grey] } = ui.get("overview").ramps;
  const swatch = ([fill], label) => make("span", {}, make("i", { style: `background:${fill}` }), label);
  const shade = (ramp, share) => ramp[Math.round((ramp.length - 1) * Math.min(Math.max(share, 0), 1))];
  let ticket = 0;

  // Each scheme gives a [colours, note] for every box, and the legend's entries.
  function amounts(readings, format, remark) {
    const numbers = readings.filter(Boolean).map(([number]) => number).filter(Number.isFinite);
    const [low, high] = [-largest(numbers.map((number) => -number)), largest(numbers)];
    const share = (number) => (Number.isFinite(number) ? (number - low) / (high - low || 1) : 1);
    const steps = high > low ? [0, 0.25, 0.5, 0.75, 1] : [0];
    if (!readings.some(Boolean)) return [readings.map(() => [grey, ""]), ["Nothing here has such a value."]];
    return [
      readings.map((reading) => (reading ? [shade(heat, share(reading[0])), reading[1]] : [grey, ""])),
      [...steps.map((step) => swatch(shade(heat, step), format(low + step * (high - low)))), remark ?? null],
    ];
  }

  function summed(boxes, numbers, format) {
    return amounts(boxes.map((ids) => sum(ids.map((id) => numbers[id]))).map((total) => [total, format(total)]), format);
  }

  function times(boxes) {
    const readings = boxes.map((ids) => timeOf(ui.run(), ids));
    const remark = readings.some((time) => time && !time.measured) ? "≈ apportioned within a fused stage" : null;
    return amounts(readings.map((time) => time && [time.spread[0], `${time.text} · ${percent(time.share)}`]), duration, remark);
  }

  function changes(boxes) {
    const runs = [ui.run(), ui.get("runs")[ui.get("baseline")]];
    const pairs = boxes.map((ids) => runs.map((run) => timeOf(run, ids) ?? { spread: [0, 0, 0], measured: true }));
    const sizes = pairs.map(([now, then]) => (withinNoise(now.spread, then.spread) ? 0 : now.spread[0] - then.spread[0]));
    const most = fullColourChange(sizes);
    const text = ([now, then]) => (now.measured && then.measured ? "" : "≈ ") + changeText(now.spread, then.spread);
    const ends = [swatch(diverging[0], `≥ ${duration(most)} faster`), swatch(diverging.at(-1), `≥ ${duration(most)} slower`)];
    return [
      pairs.map((pair, index) => [shade(diverging, 0.5 + sizes[index] / (2 * most || 1)), text(pair)]),
      [...(most ? ends : []), swatch(grey, "within the noise"), `run ${ui.get("run") + 1} against run ${ui.get("baseline") + 1}`],
    ];
  }

  function given(boxes, { values, classes, unit }) {
    const held = boxes.map((ids) => ids.map((id) => values[id]).filter((value) => value !== null));
    if (classes) {
      const firsts = held.map((places) => classes[-largest(places.map((place) => -place), -classes.length)]);
      return [firsts.map(([label, ...colours]) => [colours, label]), classes.map(([label, fill]) => swatch([fill], label))];
    }
    const format = (number) => (typeof number === "string" ? number : digits(number) + unit);
    const tops = held.map((list) => list.find((value) => typeof value === "string") ?? largest(list, -Infinity));
    return amounts(tops.map((top, index) => held[index].length && [top, (held[index].length > 1 ? "up to " : "") + format(top)]), format);
  }

  async function paint() {
    const [mine, name] = [++ticket, ui.get("colour")];
    const schemes = new Map([
      ["time", times],
      ["change in time", changes],
      ["FLOPs", (boxes) => summed(boxes, ui.solved.flops, (number) => quantity(number, "FLOP"))],
      ["bytes", (boxes) => summed(boxes, ui.solved.bytes, byteSize)],
    ]);
    const overlay = new Map(Object.entries(ui.get("overlays"))).get(name);
    const data = overlay ?? (schemes.has(name) ? null : await (name === "error" ? ui.part(name, ui.get("run")) : ui.part("colouring", name)));
    if (mine !== ticket || !graph.form()) return;
    const elements = [...graph.canvas.querySelectorAll(".yv-node, .yv-run")];
    const boxes = elements.map(idsOf);
    const [paints, entries] = data ? given(boxes, data) : schemes.get(name)(boxes);
    const uses = new Map();
    for (const ids of boxes) if (ids.length === 1) uses.set(ids[0], (uses.get(ids[0]) ?? 0) + 1);
    elements.forEach((element, index) => {
      const [[fill, ink], text] = paints[index];
      const isPart = !data?.classes && text && boxes[index].length === 1 && uses.get(boxes[index][0]) > 1;
      element.style.cssText = `--yv-fill:${fill};--yv-ink:${ink}`;
      element.querySelector('[data-key="note"]').textContent = isPart ? `part of ${text.split(" · ")[0]}` : text;
    });
    ui.emit("painted", data && (overlay || name === "error") ? (sets) => given(sets, data)[0] : null);
    legend.replaceChildren(...entries.filter(Boolean).map((entry) => (typeof entry === "string" ? note(entry) : entry)));
  }

  ui.on("drawn", paint);
  for (const name of ["colour", "overlays", "sizes", "run", "baseline"]) ui.watch(name, paint);
  return legend;
}
