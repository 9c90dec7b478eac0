// Keeps a page current by fetching it again and patching what differs, so that scrolling survives.
// Nodes are matched by position. The server renders and escapes everything; this builds no markup.
"use strict";

const INTERVAL_MS = 1000;
const main = document.querySelector("main");
const pulse = document.querySelector("#pulse");

function patch(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== next.nodeName || old.id !== next.id) {
    old.replaceWith(next);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [before, after] = [[...old.childNodes], [...next.childNodes]];
  after.forEach((node, index) => (before[index] ? patch(before[index], node) : old.append(node)));
  before.slice(after.length).forEach((node) => node.remove());
}

function localiseTimes(root) {
  const today = new Date().toDateString();
  for (const element of root.querySelectorAll("time[data-millis]")) {
    const time = new Date(Number(element.dataset.millis));
    element.textContent = time.toDateString() === today ? time.toLocaleTimeString() : time.toLocaleString();
  }
}

function report(text, state) {
  if (pulse.textContent !== text) pulse.textContent = text;
  pulse.className = state;
}

async function refresh() {
  try {
    const response = await fetch(location.href, { redirect: "error" });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!page.querySelector("#pulse")) throw new Error(response.statusText);
    localiseTimes(page);
    patch(main, page.querySelector("main"));
    report("live" in main.dataset ? "live" : "", "live");
  } catch {
    report("no connection", "lost");
  }
}

async function keepCurrent() {
  while ("live" in main.dataset) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    if (!document.hidden) await refresh();
  }
}

main.addEventListener("click", async ({ target }) => {
  if (!target.dataset.cancel) return;
  target.disabled = true;
  const request = { method: "POST", headers: { "X-Tindra-Cancel": "1" } };
  const response = await fetch(target.dataset.cancel, request).catch(() => null);
  // 409: the job ended first, which the refresh will show.
  if (!response?.ok && response?.status !== 409) {
    alert(`The job was not cancelled: ${response ? await response.text() : "no connection"}`);
  }
  await refresh();
});

localiseTimes(document);
report("live" in main.dataset ? "live" : "", "live");
keepCurrent();
