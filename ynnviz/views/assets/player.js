// Starts every animation on the page that is not running yet. Python has decided what each frame shows.
for (const player of document.querySelectorAll(".yv-player:not(.yv-ready)")) {
  player.classList.add("yv-ready");
  player.setAttribute("data-lm-suppress-shortcuts", "true"); // JupyterLab then leaves its keys alone.
  player.setAttribute("tabindex", "-1");
  player.addEventListener("keydown", (event) => event.stopPropagation());
  const film = JSON.parse(player.getAttribute("data-film"));
  const part = (selector) => player.querySelector(selector);
  const [svg, layer, slider, listing] = ["svg", ".yv-marks", "input", ".yv-listing"].map(part);
  const last = film.frames.length - 1;
  let frame = 0, timer = null, marked = [], drag = null;

  const shape = (tag, attributes, text = "") => {
    const element = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  };
  const drawn = ([, , x, y, width, height, paint]) =>
    paint === undefined
      ? shape("text", { x, y, "font-size": 9, "text-anchor": height, fill: "currentColor" }, width)
      : shape("rect", { x, y, width, height, fill: film.styles[paint][0], stroke: film.styles[paint][1] });
  const reveal = (box, top, bottom) => {
    if (top < box.scrollTop || bottom > box.scrollTop + box.clientHeight) box.scrollTop = top - box.clientHeight / 3;
  };

  const show = (number) => {
    slider.value = frame = Math.max(0, Math.min(last, number));
    part("output").textContent = `${frame} / ${last}`;
    const marks = film.marks.filter(([start, stop]) => start <= frame && frame < stop);
    layer.replaceChildren(...marks.map(drawn));
    for (const line of marked) line.removeAttribute("style"), line.removeAttribute("aria-current");
    marked = [];
    const status = film.frames[frame].map(([thread, first, count, text]) => {
      const colour = film.colours[thread];
      for (const line of [...listing.children].slice(first, first + count)) {
        const bar = `linear-gradient(${colour}, ${colour}) ${2 * thread}px 0 / 2px 100% no-repeat`;
        line.style.background = `${bar}, ${line.style.background || colour + "28"}`;
        line.setAttribute("aria-current", "step");
        marked.push(line);
      }
      return Object.assign(document.createElement("div"), { textContent: text, style: `color:${colour}` });
    });
    part(".yv-status").replaceChildren(...status);
    reveal(listing, marked[0].offsetTop, marked[0].offsetTop + 18);
    const fresh = marks.findLast(([start]) => start === frame), scale = svg.clientWidth / svg.viewBox.baseVal.width;
    if (fresh) reveal(part(".yv-stage"), (fresh[3] - 32) * scale, (fresh[3] + 20) * scale);
  };

  const pause = () => {
    clearInterval(timer);
    timer = null;
    part(".yv-play").textContent = "Play";
  };
  const go = (number) => (pause(), show(number));
  part(".yv-play").onclick = () => {
    if (timer) return pause();
    show(frame === last ? 0 : frame);
    part(".yv-play").textContent = "Pause";
    timer = setInterval(() => (frame < last && player.isConnected ? show(frame + 1) : pause()), film.milliseconds);
  };
  part(".yv-back").onclick = () => go(frame - 1);
  part(".yv-step").onclick = () => go(frame + 1);
  slider.oninput = () => go(Number(slider.value));

  // A region needs no more than its rows do, and no more than its columns do.
  const hull = (strips, panel) => {
    const boxes = strips.map((strip) => strip[panel]).filter(Boolean);
    return [Math.min, Math.min, Math.max, Math.max].map((pick, side) => pick(...boxes.map((box) => box[side])));
  };
  const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const choose = (output, from, to) => {
    const between = (strips, side, a, b) => strips.filter((strip) => {
      const box = strip[output.own];
      return box && box[side] <= Math.max(a, b) && Math.min(a, b) < box[side + 2];
    });
    const rows = between(output.rows, 1, from.y, to.y), columns = between(output.columns, 0, from.x, to.x);
    if (!rows.length || !columns.length) return false;
    pause();
    layer.replaceChildren();
    for (const panel of new Set(rows.flatMap(Object.keys))) {
      const [a, b] = [hull(rows, panel), hull(columns, panel)];
      const [x, y] = [0, 1].map((side) => Math.max(a[side], b[side]));
      const [width, height] = [Math.min(a[2], b[2]) - x, Math.min(a[3], b[3]) - y];
      const fill = film.needed + (Number(panel) === output.own ? "e0" : "70");
      if (width > 0 && height > 0) layer.append(shape("rect", { x, y, width, height, fill, stroke: film.needed }));
    }
    return true;
  };
  svg.onpointerdown = (event) => {
    const from = pointOf(event), output = film.outputs.find((each) => choose(each, from, from));
    drag = output && { output, from };
    if (drag) svg.setPointerCapture(event.pointerId);
    else show(frame);
  };
  svg.onpointermove = (event) => drag && choose(drag.output, drag.from, pointOf(event));
  svg.onpointerup = svg.onpointercancel = () => (drag = null);
  show(0);
}
