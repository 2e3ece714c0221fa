// The animation, played over the opened kernel's own picture.

/**
 * @typedef {[x: number, y: number, width: number, height: number, fill: string]} Mark
 * @typedef {{frames: {done: Mark[], now: Mark[], text: string}[], milliseconds: number}} Film
 */

/** @param {Editor} editor */
function filmPlayer(editor) {
  const play = make("button", { type: "button" }, "Play");
  const stopButton = make("button", { type: "button", onclick: () => (play.focus(), stop()) }, "Stop");
  const slider = make("input", { type: "range", min: 0, "aria-label": "Frame" });
  const counters = make("code");
  const controls = make("span", { className: "yv-film", hidden: true }, stopButton, slider, counters);
  /** @type {?Film} */
  let film = null;
  let [timer, request, layer, drawnFrames] = [0, null, null, 0];

  function rectangle(svg, /** @type {Mark} */ [x, y, width, height, fill]) {
    const element = document.createElementNS(svg.namespaceURI, "rect");
    for (const [name, value] of Object.entries({ x, y, width, height, fill })) element.setAttribute(name, String(value));
    return element;
  }

  /** Marks that stay are added as the film advances, and drawn afresh only when it goes back. */
  function show(/** @type {number} */ frame) {
    const svg = editor.picture.querySelector(".yv-opened svg");
    const group = () => document.createElementNS(svg.namespaceURI, "g");
    if (!layer?.isConnected || frame < drawnFrames - 1) {
      layer?.remove();
      layer = svg.appendChild(group());
      layer.setAttribute("class", "yv-playing");
      layer.append(group(), group());
      drawnFrames = 0;
    }
    const [done, now] = layer.children;
    for (; drawnFrames <= frame; drawnFrames++) done.append(...film.frames[drawnFrames].done.map((mark) => rectangle(svg, mark)));
    now.replaceChildren(...film.frames[frame].now.map((mark) => rectangle(svg, mark)));
    slider.value = frame;
    counters.textContent = film.frames[frame].text;
  }

  function pause() {
    clearInterval(timer);
    timer = 0;
    play.textContent = "Play";
  }

  function stop() {
    pause();
    film = request = null;
    controls.hidden = true;
    layer?.remove();
  }

  /** @returns {Promise<boolean>} Whether there is a film of the picture that is still on show. */
  async function load() {
    const mine = (request = editor.ask({ film: true, attempt: editor.attempt() }));
    const loaded = await mine.catch((error) => editor.say(error.message, true));
    if (request !== mine || !loaded?.frames.length) return false;
    film = loaded;
    Object.assign(slider, { max: film.frames.length - 1, value: 0 });
    controls.hidden = false;
    return true;
  }

  play.onclick = async () => {
    if (timer) return pause();
    if (!film && !(await load())) return;
    const last = film.frames.length - 1;
    const advance = () => (slider.valueAsNumber < last && play.isConnected ? show(slider.valueAsNumber + 1) : pause());
    show(slider.valueAsNumber < last ? slider.valueAsNumber : 0);
    play.textContent = "Pause";
    timer = setInterval(advance, film.milliseconds);
  };
  slider.oninput = () => (pause(), show(slider.valueAsNumber));
  return { elements: [play, controls], stop, redraw: () => film && show(slider.valueAsNumber) };
}
