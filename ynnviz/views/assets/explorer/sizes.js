// Shapes, work and memory at the chosen sizes, from the rows that formulas.py writes, and sums of times.
const floorDivide = (a, b) => (b ? Math.floor(a / b) : 0);
const OPERATIONS = {
  "+": (...terms) => sum(terms),
  "*": (...factors) => factors.reduce((product, factor) => product * factor),
  "-": (a, b) => a - b,
  "/": (a, b) => a / b,
  "//": floorDivide,
  "%": (a, b) => (b ? a - b * floorDivide(a, b) : 0),
  rem: (a, b) => (b ? a % b : 0),
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "~": (a) => +!a,
  "==": (a, b) => +(a === b),
  "!=": (a, b) => +(a !== b),
  "<": (a, b) => +(a < b),
  "<=": (a, b) => +(a <= b),
  neg: (a) => -a,
  select: (condition, then, otherwise) => (condition ? then : otherwise),
};

function solve({ rows, types }, sizes) {
  const results = [];
  const value = (reference) => (typeof reference === "string" ? results[reference] : reference);
  for (const [name, ...operands] of rows) {
    results.push(name === "symbol" ? sizes[operands[0].name] : (OPERATIONS[name] ?? Math[name])(...operands.map(value)));
  }
  return {
    value,
    typeText: (index) => `${types[index][0]}[${types[index][2].map(value)}]`,
    typeBytes: (index) => Math.ceil(OPERATIONS["*"](types[index][1], ...types[index][2].map(value)) / 8),
  };
}

function workAt(work, sizes) {
  const { value, typeText, typeBytes } = solve(work, sizes);
  const changes = new Array(work.nodes.length + 2).fill(0);
  for (const [type, first, last] of work.lives) {
    changes[first] += typeBytes(type);
    changes[Math.max(first, last) + 1] -= typeBytes(type);
  }
  let alive = 0;
  return {
    types: work.nodes.map((node) => typeText(node.type)),
    flops: work.nodes.map((node) => value(node.flops)),
    bytes: work.nodes.map((node) => value(node.bytes)),
    peak: largest(changes.map((change) => (alive += change))),
    problem: work.checks.find(([condition]) => !value(condition))?.[1],
  };
}

const sharedStages = new WeakMap();

// The time of some nodes in a run, or null. It is measured unless they hold only part of a shared stage.
function timeOf(run, ids) {
  const times = ids.map((id) => run?.times[id]).filter(Boolean);
  if (!times.length) return null;
  if (!sharedStages.has(run)) {
    const stagesOf = run.times.map(() => []);
    for (const stage of run.shared) for (const id of stage) stagesOf[id].push(stage);
    sharedStages.set(run, stagesOf);
  }
  const held = new Map();
  for (const id of ids) for (const stage of sharedStages.get(run)[id]) held.set(stage, (held.get(stage) ?? 0) + 1);
  const measured = [...held].every(([stage, count]) => count === stage.length);
  const spread = [0, 1, 2].map((place) => sum(times.map((time) => time[place])));
  const share = spread[0] / run.kernelTotal;
  return { spread, measured, share, text: `${measured ? "" : "≈ "}${duration(spread[0])}` };
}
