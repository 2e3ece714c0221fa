// What the editor's modules share. They are joined into one, in the order that widgets/editor.py gives.

/**
 * @typedef {object} Editor
 * @property {HTMLElement} root
 * @property {HTMLElement} picture Holds the schedule's picture, whose parts have a `data-key`.
 * @property {() => number} attempt The number of the attempt on show.
 * @property {(request: object) => Promise<any> & {ticket: string}} ask Python's answer. It rejects with Python's error.
 * @property {(text: string, isError?: boolean) => void} say Shows a line in place of the verdict. "" takes it away.
 * @property {(html?: string) => void} draw Shows a picture, by default that of the attempt on show.
 */

/**
 * @param {string} tag
 * @param {Record<string, any>} properties Those with a hyphen, and `role`, are set as attributes.
 * @param {...(Node|string)} children
 * @returns {any}
 */
function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children);
  return element;
}

/** The boxes, loops, stages and buffers under an element, in reading order. */
const partsIn = (/** @type {Element} */ element) => /** @type {SVGElement[]} */ ([...element.querySelectorAll("[data-key]")]);

/** @returns {SVGElement | null | undefined} The part that holds an event's target, or any other element. */
const partAround = (/** @type {EventTarget | null} */ target) => /** @type {Element | null} */ (target)?.closest("[data-key]");

/** @returns {"kernel"|"loop"|"stage"|"buffer"|"attempt"} */
const kindOf = (/** @type {string} */ key) => JSON.parse(key)[0];

/** Moves the focus `step` places along `elements`, and round at the ends. */
function focusAlong(/** @type {any[]} */ elements, /** @type {number} */ step) {
  const place = elements.indexOf(document.activeElement);
  elements.at((place + step) % elements.length)?.focus();
}
