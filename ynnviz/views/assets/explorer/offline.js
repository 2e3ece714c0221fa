// A saved page has no kernel. Its state is in the page, and holds every part.
const state = JSON.parse(document.getElementById("state").textContent);
const changes = new EventTarget();

async function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

explorer(document.getElementById("explorer"), {
  savedParts: unpacked(document.getElementById("parts").textContent),
  get: (name) => state[name],
  set(name, value) {
    state[name] = value;
    changes.dispatchEvent(new Event(`change:${name}`));
  },
  save_changes() {},
  on: (name, action) => changes.addEventListener(name, action),
});
