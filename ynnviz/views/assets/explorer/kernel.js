// Messages to the kernel, which confirms each as it arrives, and the parts that it makes when asked.
const PATIENCE_MS = 2500;
const SILENCE = "The kernel does not answer. If it is busy, this will go on. If it was restarted, run the cell again.";

/**
 * @param {any} model With no `send`, it has all the parts in the promise `savedParts`.
 * @param {(name: string, action: Function) => void} subscribe
 */
function kernelLink(model, subscribe) {
  const notice = make("div");
  const answers = new Map(Object.entries(model.get("overview").parts));
  const waiting = new Map();
  let timer = null;

  function send(request) {
    timer ??= setTimeout(() => notice.replaceChildren(failure({ message: SILENCE })), PATIENCE_MS);
    model.send(request);
  }

  async function ask(key) {
    if (!model.send) return (await model.savedParts)[key];
    return new Promise((resolve) => {
      waiting.set(key, resolve);
      send({ part: key });
    });
  }

  async function part(...kindAndArguments) {
    const key = JSON.stringify(kindAndArguments);
    if (!answers.has(key)) answers.set(key, ask(key));
    const { value, error } = await answers.get(key);
    if (error === undefined) return value;
    answers.delete(key);
    throw new Error(error);
  }

  subscribe("msg:custom", (message) => {
    clearTimeout(timer);
    timer = null;
    notice.replaceChildren();
    waiting.get(message.part)?.(message.answer);
    waiting.delete(message.part);
  });
  return { notice, send, part };
}
