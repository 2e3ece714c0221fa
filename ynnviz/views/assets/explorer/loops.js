// The Loops tab: the schedule's map, above the kernel that does the selected operator's work.

/**
 * @param {object} ui The explorer's state, from main.js.
 * @returns {Promise<HTMLElement[]>}
 */
async function loopsTab(ui) {
  const run = ui.get("run");
  const { html, homes, first } = await ui.part("loops", run);
  const view = make("div", { innerHTML: html });
  const opened = view.querySelector(".yv-opened");
  const kernelsOf = (box) => box.value.split(" ").map(Number);
  let wanted;

  /** @param {number} kernel Its place in running order. */
  async function open(kernel) {
    wanted = kernel;
    for (const box of view.querySelectorAll("form > input")) box.checked = kernelsOf(box).includes(kernel);
    const contents = await ui.part("kernel", run, kernel);
    if (wanted !== kernel) return;
    opened.innerHTML = contents;
    ui.mark("yv-selected", ui.selected, opened);
  }

  view.addEventListener("change", ui.guarded((event) => open(kernelsOf(event.target)[0])));
  await open([...ui.selected].map((id) => homes[id]).find((home) => home !== null) ?? first);
  return [view];
}
