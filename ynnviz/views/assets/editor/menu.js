// The menu of directives for one loop, stage or buffer.

/**
 * @typedef {object} Entry
 * @property {string} text
 * @property {string} directive
 * @property {number[]} sizes What its slider offers. Empty if it has none.
 * @property {number} size
 * @property {?string} problem The dependency that it would break.
 */

/** @param {Editor} editor */
function directiveMenu(editor) {
  const element = make("div", { className: "yv-menu", role: "menu", hidden: true });
  /** @type {?{key: string, attempt: number, ticket: string, problems: Map<number, ?string>, isPreviewing?: boolean}} */
  let opened = null;

  const controls = () => [...element.querySelectorAll("button, input")];
  const report = (error) => editor.say(error.message, true);

  /** @param {boolean} refocus Whether the focus goes back to the part that the menu was for. */
  function close(refocus = false) {
    const closing = opened;
    opened = null;
    if (closing?.isPreviewing) editor.draw();
    if (closing && refocus) focusPart(editor.picture, closing.key);
    element.hidden = true;
  }

  /** Every choice starts from the attempt that the menu was opened on, so a slider's sizes do not pile up. */
  function choose(entry, size) {
    opened.isPreviewing = false;
    editor.say("");
    editor.ask({ choose: opened.key, attempt: opened.attempt, entry, size }).catch((error) => (editor.draw(), report(error)));
  }

  /** A slider redraws as it moves, with one request under way at a time, and makes an attempt when let go. */
  function slider(/** @type {Entry} */ { text, sizes, size }, entry) {
    const input = make("input", { type: "range", min: 0, max: sizes.length - 1, value: sizes.indexOf(size), "aria-label": text });
    const output = make("output", {}, String(size));
    let isAsking = false;

    async function preview() {
      const [mine, wanted] = [opened, sizes[input.value]];
      isAsking = true;
      const html = await editor.ask({ preview: mine.key, attempt: mine.attempt, entry, size: wanted }).catch(report);
      isAsking = false;
      if (opened !== mine || !mine.isPreviewing) return;
      if (html) editor.draw(html);
      if (wanted !== sizes[input.value]) preview();
    }

    input.setAttribute("aria-valuetext", size);
    input.oninput = () => {
      input.setAttribute("aria-valuetext", (output.textContent = sizes[input.value]));
      opened.isPreviewing = true;
      if (!isAsking) preview();
    };
    input.onchange = () => choose(entry, sizes[input.value]);
    return { row: make("div", { className: "yv-slider" }, input, output), size: () => sizes[input.value] };
  }

  function item(/** @type {Entry} */ offer, entry) {
    const sizing = offer.sizes.length ? slider(offer, entry) : null;
    const words = [make("span", {}, offer.text), make("code", {}, offer.directive), make("small")];
    const button = make("button", { type: "button", role: "menuitem" }, ...words);
    button.onclick = () => {
      if (button.ariaDisabled === "true") return;
      choose(entry, sizing?.size() ?? offer.size);
      close(true);
    };
    return make("div", { className: "yv-entry", "data-entry": entry }, button, ...(sizing ? [sizing.row] : []));
  }

  /** An illegal entry stays in reach of the keys, so that its reason can be read. */
  function grey(entry, /** @type {?string} */ problem) {
    const row = element.querySelector(`[data-entry="${entry}"]`);
    if (!row || !problem) return;
    row.querySelector("button").ariaDisabled = "true";
    row.querySelector("small").textContent = problem;
    row.querySelector(".yv-slider")?.remove();
  }

  /** Beside the point, and inside the editor. */
  function place(x, y) {
    const bounds = editor.root.getBoundingClientRect();
    element.style.maxHeight = `${bounds.height - 8}px`;
    element.style.left = `${Math.max(Math.min(x - bounds.x + 8, bounds.width - element.offsetWidth - 4), 0)}px`;
    element.style.top = `${Math.max(Math.min(y - bounds.y + 8, bounds.height - element.offsetHeight - 4), 0)}px`;
  }

  /** @param {string} key @param {number} x @param {number} y A point of the window. */
  async function open(key, x, y) {
    close();
    const attempt = editor.attempt();
    const request = editor.ask({ menu: key, attempt });
    const mine = (opened = { key, attempt, ticket: request.ticket, problems: new Map() });
    const { title, entries } = await request;
    if (opened !== mine) return;
    const items = entries.length ? entries.map(item) : [make("p", {}, "It has no loops to schedule.")];
    const isIllegal = (row) => Number(Boolean(entries[row.dataset.entry]?.problem));
    element.replaceChildren(make("b", {}, title), ...items.sort((a, b) => isIllegal(a) - isIllegal(b)));
    element.setAttribute("aria-label", title);
    entries.forEach((offer, entry) => grey(entry, offer.problem ?? mine.problems.get(entry)));
    element.hidden = false;
    place(x, y);
    controls().find((control) => control.ariaDisabled !== "true")?.focus({ preventScroll: true });
  }

  /** A verdict on an entry that took long to check. It may arrive before the menu does. */
  function checked({ menu, entry, problem }) {
    if (opened?.ticket !== menu) return;
    opened.problems.set(entry, problem);
    if (!element.hidden) grey(entry, problem);
  }

  element.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Tab: event.shiftKey ? -1 : 1 }[event.key];
    if (step) (event.preventDefault(), focusAlong(controls(), step));
  };
  return { element, open, close, checked };
}
