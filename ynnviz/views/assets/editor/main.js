// The anywidget module of widgets/editor.py. Python draws everything, and this script carries the user's edits to it.

const HINT = "Click a loop, a stage or a buffer. Drag a stage into a loop.";

/** @returns {{ask: Editor["ask"], receive: (message: object) => void}} Requests to Python, each with its answer. */
function requests(model) {
  const [waiting, prefix] = [new Map(), Math.random().toString(36).slice(2)];
  let count = 0;
  return {
    ask(request) {
      const ticket = `${prefix}-${count++}`;
      const answer = new Promise((resolve, reject) => waiting.set(ticket, { resolve, reject }));
      model.send({ ticket, request });
      return Object.assign(answer, { ticket });
    },
    receive({ ticket, value, error }) {
      if (error === undefined) waiting.get(ticket)?.resolve(value);
      else waiting.get(ticket)?.reject(new Error(error));
      waiting.delete(ticket);
    },
  };
}

function render({ model, el }) {
  // JupyterLab leaves alone the keys that are pressed under this attribute.
  const root = make("div", { className: "ynnviz yv-editor tex2jax_ignore mathjax_ignore", "data-lm-suppress-shortcuts": "true" });
  const picture = make("div", { className: "yv-picture" });
  const status = make("p", { className: "yv-verdict", role: "status" });
  const python = make("pre", { className: "yv-python", tabIndex: 0, "aria-label": "Python" });
  const strip = make("div", { className: "yv-attempts", role: "group", "aria-label": "Attempts" });
  const undo = make("button", { type: "button" }, "Undo");
  const { ask, receive } = requests(model);
  const view = () => model.get("view");
  let [message, drawn] = [{ text: "", isError: false }, view().attempt];

  /** @type {Editor} */
  const editor = {
    root,
    picture,
    ask,
    attempt: () => view().attempt,
    say(text, isError = false) {
      message = { text, isError };
      status.textContent = text || view().verdict;
      status.classList.toggle("yv-error", text ? isError : view().isWrong);
    },
    draw(html = view().picture) {
      replaceContents(picture, html);
      drag.mark();
      player.redraw();
    },
  };
  const send = (request) => ask({ ...request, attempt: view().attempt }).catch((error) => editor.say(error.message, true));
  const [menu, player, drag] = [directiveMenu(editor), filmPlayer(editor), dragging(editor, activate)];

  /** What a click or Enter does to a part of the picture. */
  function activate(/** @type {string} */ key, x, y) {
    editor.say("");
    player.stop();
    if (kindOf(key) === "kernel") send({ open: key });
    else menu.open(key, x, y).catch((error) => editor.say(error.message, true));
  }

  function update() {
    if (drawn !== view().attempt) (player.stop(), editor.say(""));
    drawn = view().attempt;
    editor.draw();
    editor.say(message.text, message.isError);
    python.textContent = view().python;
    replaceContents(strip, view().strip);
    const [list, present] = [strip.querySelector(".yv-tried"), strip.querySelector("[aria-current]")];
    list.scrollTop = present.offsetTop - list.clientHeight / 2;
    undo.ariaDisabled = String(!view().canUndo);
    root.ariaBusy = String(!view().isMeasured);
  }

  function onKey(/** @type {KeyboardEvent} */ event) {
    event.stopPropagation();
    const part = picture.contains(event.target) && partAround(event.target);
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") (drag.cancel(), menu.close(true));
    else if (event.key === "z" && (event.ctrlKey || event.metaKey)) (menu.close(true), send({ undo: true }));
    else if (part && step) focusAlong(partsIn(picture), step);
    else if (part && (event.key === "Enter" || event.key === " ")) {
      const { x, y } = part.getBoundingClientRect();
      activate(part.dataset.key, x + 24, y + 16);
    } else return;
    event.preventDefault();
  }

  const onMessage = (content) => ("menu" in content ? menu.checked(content) : receive(content));
  const onPress = (event) => menu.element.contains(event.target) || menu.close();
  root.onkeydown = onKey;
  undo.onclick = () => send({ undo: true });
  strip.onclick = (event) => {
    const key = event.target.closest("[data-key]")?.dataset.key;
    if (key) send({ visit: JSON.parse(key)[1] });
  };
  model.on("change:view", update);
  model.on("msg:custom", onMessage);
  document.addEventListener("pointerdown", onPress, true);

  const tools = make("div", { className: "yv-toolbar" }, undo, ...player.elements, make("span", { className: "yv-note" }, HINT));
  root.append(make("style", {}, view().hideStill), picture, tools, status, make("div", { className: "yv-record" }, strip, python), menu.element);
  el.append(root);
  update();
  return () => {
    player.stop();
    model.off("change:view", update);
    model.off("msg:custom", onMessage);
    document.removeEventListener("pointerdown", onPress, true);
  };
}

export default { render };
