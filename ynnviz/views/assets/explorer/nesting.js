// Graphviz lays out each group with its members closed. Opening a member stretches the rows and columns
// that it lies in, which keeps boxes apart and arrows clear of them with no new layout.
const FRAME_HEADING = 20;
const CURVE_STEPS = 8;

// A rising function that makes each [start, length, wanted] at least `wanted` long.
function stretch(spans) {
  const edges = spans.flatMap(([start, length]) => [start, start + length]).sort((a, b) => a - b);
  const pieces = edges.slice(1).map((end, index) => {
    const covering = spans.filter(([start, length]) => start <= edges[index] && end <= start + length);
    return [edges[index], end, largest(covering.map(([, length, wanted]) => wanted / length), 1) - 1];
  });
  return (at) => at + sum(pieces.map(([start, end, growth]) => growth * Math.max(0, Math.min(at, end) - start)));
}

function alongCurve(points) {
  const samples = [points[0]];
  for (let first = 0; first + 3 < points.length; first += 3) {
    for (let step = 1; step <= CURVE_STEPS; step++) {
      const t = step / CURVE_STEPS;
      const weights = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t ** 3];
      samples.push([0, 1].map((axis) => sum(weights.map((weight, k) => weight * points[first + k][axis]))));
    }
  }
  return samples;
}

function toggleMark(x, y, sign) {
  const bars = `M${x - 4},${y}h8${sign === "+" ? `M${x},${y - 4}v8` : ""}`;
  return `<circle cx="${x}" cy="${y}" r="8"/><path d="${bars}"/>`;
}

// The SVG and the size of a group, given the drawings of the groups that are open.
function nested(levels, index) {
  const level = levels.get(index);
  const columnOf = (x) => level.gutters.filter((gutter) => gutter < x - 1).length;
  const boxes = level.boxes.map((box) => {
    const [x, y, w, h] = box.place;
    const inner = levels.has(box.group) ? nested(levels, box.group) : null;
    const [width, height] = inner ? [Math.max(inner.width, w), Math.max(inner.height + FRAME_HEADING, h)] : [w, h];
    return { ...box, x, y, w, h, width, height, inner, column: columnOf(x + w / 2) };
  });
  const opened = boxes.filter((box) => box.inner);
  const across = stretch(opened.map((box) => [box.x, box.w, box.width]));
  const downs = [...level.gutters, 0].map((_, column) =>
    stretch(opened.filter((box) => box.column === column).map((box) => [box.y, box.h, box.height])));
  for (const box of boxes) {
    box.left = (across(box.x) + across(box.x + box.w) - box.width) / 2;
    box.top = (downs[box.column](box.y) + downs[box.column](box.y + box.h) - box.height) / 2;
  }

  const moved = ([x, y]) => [across(x), downs[columnOf(x)](y)];
  const onBox = (box, [x, y]) => [box.left + ((x - box.x) * box.width) / box.w, box.top + ((y - box.y) * box.height) / box.h];
  const arrows = level.arrows.map(([tail, head, points]) => {
    const [start, tip] = [onBox(boxes[tail], points[0]), onBox(boxes[head], points.at(-1))];
    const [early, late] = [start[0] - across(points[0][0]), tip[0] - across(points.at(-1)[0])];
    const samples = alongCurve(points.slice(0, -1));
    const fading = (steps) => Math.max(0, 1 - steps / CURVE_STEPS);
    const line = samples.map(moved).map(([x, y], k) => [x + early * fading(k) + late * fading(samples.length - 1 - k), y]);
    const [end, last] = [points.at(-2), points.at(-1)];
    const [dx, dy] = [last[0] - end[0], last[1] - end[1]];
    const base = [tip[0] - dx, tip[1] - dy];
    const body = [start, ...line.filter(([, y], k) => k < line.length - CURVE_STEPS || y < base[1]), base];
    const corners = [[base[0] + dy / 2, base[1] - dx / 2], tip, [base[0] - dy / 2, base[1] + dx / 2]];
    const listed = (path) => path.map((point) => point.map((number) => number.toFixed(1))).join(" ");
    return `<polyline points="${listed(body)}"/><polygon points="${listed(corners)}"/>`;
  });

  const drawn = boxes.map((box) => {
    const place = `transform="translate(${box.left},${box.top})"`;
    if (box.group === undefined) return `<g ${place}>${box.svg}</g>`;
    const title = escaped(box.title);
    const toggle = `class="yv-toggle" role="button" data-toggle="${box.group}" aria-label="${box.inner ? "Close" : "Open"} ${title}"`;
    const inside = box.inner
      ? `<rect class="yv-outline" width="${box.width}" height="${box.height}" rx="8"/>
         <g ${toggle}><rect width="${box.width}" height="${FRAME_HEADING + 4}"/><text x="9" y="17">${title}</text>
         ${toggleMark(box.width - 13, 13, "−")}</g>
         <g transform="translate(${(box.width - box.inner.width) / 2},${FRAME_HEADING})">${box.inner.svg}</g>`
      : `${box.svg}<g ${toggle}>${toggleMark(box.width - 13, 12 + box.heading, "+")}</g>`;
    return `<g data-group="${box.group}" ${place}>${inside}</g>`;
  });
  return {
    width: across(level.size[0]),
    height: largest(boxes.map((box) => box.top + box.height)) + (level.gutters.length ? 20 : 12),
    svg: `<g class="yv-wires">${arrows.join("")}</g>${drawn.join("")}`,
  };
}
