// Putting Python's HTML on the page, so that it can be reached by keyboard and redrawn without losing its place.

/**
 * Replaces an element's contents. The focus stays on the same part, and unfolded sections stay unfolded.
 * @param {HTMLElement} element
 * @param {string} html
 */
function replaceContents(element, html) {
  const focused = element.contains(document.activeElement) && /** @type {HTMLElement} */ (document.activeElement);
  const summaryPlace = [...element.querySelectorAll("summary")].indexOf(focused);
  const unfolded = [...element.querySelectorAll("details")].map((section) => section.open);
  const scrolled = element.scrollTop;
  element.innerHTML = html;
  element.querySelectorAll("details").forEach((section, place) => (section.open = unfolded[place] ?? false));
  element.scrollTop = scrolled;
  for (const part of partsIn(element).filter((each) => each.matches(".yv-schedule g"))) {
    const [kind, title] = [kindOf(part.dataset.key), part.querySelector("title").textContent.split("\n")[0]];
    part.setAttribute("tabindex", "0");
    part.setAttribute("role", "button");
    part.setAttribute("aria-label", { stage: `stage ${title}`, buffer: `buffer: ${title}` }[kind] ?? title);
    if (kind !== "kernel") part.setAttribute("aria-haspopup", "menu");
  }
  if (summaryPlace >= 0) element.querySelectorAll("summary")[summaryPlace]?.focus({ preventScroll: true });
  else if (focused) focusPart(element, focused.dataset.key);
}

/**
 * Focuses the part with this key or, if an edit has taken it away, another of the same stage.
 * @param {HTMLElement} element
 * @param {string} key
 */
function focusPart(element, key) {
  const parts = partsIn(element).filter((part) => part.tabIndex === 0);
  const stageOf = (each) => JSON.parse(each ?? "[]")[1];
  const same = parts.find((part) => part.dataset.key === key);
  const related = parts.find((part) => stageOf(part.dataset.key) === stageOf(key));
  (same ?? related ?? parts[0])?.focus({ preventScroll: true });
}
