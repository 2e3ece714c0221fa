// Keyboard focus for the marks of a chart: Tab reaches the first, the arrows walk them, and Enter selects.
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

/**
 * @param {HTMLElement} chart
 * @param {string} selector Finds its marks, in the order in which they are walked.
 */
function walkable(chart, selector) {
  const marks = /** @type {HTMLElement[]} */ ([...chart.querySelectorAll(selector)]);
  marks.forEach((mark, place) => {
    mark.tabIndex = place ? -1 : 0;
    mark.onkeydown = (event) => {
      if (event.target !== mark) return;
      if (event.key === "Enter") mark.dispatchEvent(new MouseEvent("click", { bubbles: true }));
      else if (event.key in STEPS) marks[place + STEPS[event.key]]?.focus();
      else return;
      event.preventDefault();
    };
  });
}
