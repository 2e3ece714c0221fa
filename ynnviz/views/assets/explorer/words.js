// Elements and number formats. The formats follow style.py.
function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

const button = (text, title, onclick) => make("button", { type: "button", title, onclick }, text);
const note = (text) => make("p", { className: "yv-note" }, text);
const failure = (error) => make("div", { className: "yv-error", role: "alert" }, error.message);
const escaped = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers, least = 0) => numbers.reduce((most, number) => Math.max(most, number), least);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const digits = (number) => String(Number(number.toPrecision(3)));
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

function scaled(number, units, base) {
  let step = 0;
  for (; Math.abs(number) >= 999.5 && step < units.length - 1; step++) number /= base;
  return `${digits(number)} ${units[step]}`;
}

const duration = (ns) => scaled(Math.round(ns), ["ns", "µs", "ms", "s"], 1000);
const byteSize = (size) => scaled(size, ["B", "KiB", "MiB", "GiB", "TiB"], 1024);
const quantity = (number, unit) => scaled(number, ["", "k", "M", "G", "T"].map((prefix) => prefix + unit), 1000);

// Times are [median, lower quartile, upper quartile]. Two are within the noise if their middle halves overlap.
const withinNoise = (time, baseline) => time[1] <= baseline[2] && baseline[1] <= time[2];

// The change that gets the strongest colour. A few far beyond the rest do not leave those all pale.
function fullColourChange(changes) {
  const sizes = changes.map(Math.abs).filter(Boolean).sort((a, b) => a - b);
  return sizes.length ? Math.min(sizes.at(-1), 2 * sizes[Math.floor(0.9 * (sizes.length - 1))]) : 0;
}

function changeText(time, baseline) {
  const change = time[0] - baseline[0];
  if (withinNoise(time, baseline)) return "within the noise";
  return `${duration(Math.abs(change))} ${change > 0 ? "slower" : "faster"}`;
}

const knownIds = new WeakMap();
function idsOf(element) {
  if (!element) return [];
  if (!knownIds.has(element)) knownIds.set(element, element.dataset.nodes.split(" ").filter(Boolean).map(Number));
  return knownIds.get(element);
}
