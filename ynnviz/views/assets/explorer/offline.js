// A saved page has no kernel. Its state is in the page, and holds every part.
const state = JSON.parse(document.getElementById("state").textContent);
const changes = new EventTarget();
explorer(document.getElementById("explorer"), {
  get: (name) => state[name],
  set(name, value) {
    state[name] = value;
    changes.dispatchEvent(new Event(`change:${name}`));
  },
  save_changes() {},
  on: (name, action) => changes.addEventListener(name, action),
});
