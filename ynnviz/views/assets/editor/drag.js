// Dragging a stage into a loop of another, which is compute_at. A press that does not move is a click.

const DRAG_PIXELS = 5;

/**
 * @param {Editor} editor
 * @param {(key: string, x: number, y: number) => void} onClick
 * @returns {{cancel: () => void, mark: () => void}} `mark` shows the drag again after a redraw.
 */
function dragging(editor, onClick) {
  const { picture, root } = editor;
  const ghost = make("div", { className: "yv-ghost", hidden: true });
  /** @type {?{key: string, name: string, attempt: number, x: number, y: number, isMoving: boolean, over?: string, drops: Record<string, ?string>}} */
  let drag = null;

  function mark() {
    for (const part of partsIn(picture)) {
      const problem = drag?.drops[part.dataset.key];
      part.classList.toggle("yv-accepts", problem === null);
      part.classList.toggle("yv-refuses", Boolean(problem));
      part.classList.toggle("yv-over", part.dataset.key === drag?.over);
    }
    if (drag?.isMoving) editor.say(drag.drops[drag.over] ?? "Drop it in a green loop to compute it there.");
  }

  function cancel() {
    if (drag?.isMoving) editor.say("");
    drag = null;
    ghost.hidden = true;
    mark();
  }

  function start() {
    const mine = drag;
    mine.isMoving = true;
    Object.assign(ghost, { textContent: mine.name, hidden: false });
    const show = (drops) => drag === mine && ((mine.drops = drops), mark());
    editor.ask({ drag: mine.key, attempt: mine.attempt }).then(show, (error) => editor.say(error.message, true));
  }

  picture.onpointerdown = (event) => {
    const part = event.button === 0 && partAround(event.target);
    if (!part) return;
    const { key } = part.dataset;
    drag = { key, name: part.querySelector("title").textContent.split("\n")[0], attempt: editor.attempt(), x: event.clientX, y: event.clientY, isMoving: false, drops: {} };
    picture.setPointerCapture(event.pointerId);
  };

  picture.onpointermove = ({ clientX: x, clientY: y }) => {
    if (!drag || kindOf(drag.key) === "loop") return;
    if (!drag.isMoving && Math.hypot(x - drag.x, y - drag.y) > DRAG_PIXELS) start();
    if (!drag.isMoving) return;
    const bounds = root.getBoundingClientRect();
    Object.assign(ghost.style, { left: `${x - bounds.x + 10}px`, top: `${y - bounds.y + 10}px` });
    const below = partAround(document.elementFromPoint(x, y));
    drag.over = picture.contains(below) && kindOf(below.dataset.key) === "loop" ? below.dataset.key : undefined;
    mark();
  };

  picture.onpointerup = (event) => {
    if (!drag) return;
    const { key, attempt, isMoving, over } = drag;
    cancel();
    if (!isMoving) onClick(key, event.clientX, event.clientY);
    else if (over) editor.ask({ drop: key, into: over, attempt }).catch((error) => editor.say(error.message, true));
  };

  picture.onpointercancel = cancel;
  root.append(ghost);
  return { cancel, mark };
}
