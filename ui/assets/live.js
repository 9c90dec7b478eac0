// Keeps a page current, says so when it is not, and asks before it cancels.
// The server renders and escapes everything; this builds no markup.
"use strict";

const INTERVAL_MS = 1000;
const STALE_AFTER_MS = 3000;
const GIVE_UP_MS = 30_000;
const NOTICE_MS = 15_000;
// What is kept whole while any of it is selected.
const TEXT_BLOCKS = "p, pre, h1, h2, td, .tile, text";

const main = document.querySelector("main");
const pulse = document.querySelector("#pulse");
const notice = document.querySelector("#notice");
const dialog = document.querySelector("#confirm");

let answeredAt = Date.now();
let latestRequest = 0;
let isPressing = false;
// Whether the last update left something out, because it was selected.
let isBehind = false;
// Whether the page's job is no longer there to ask about.
let isGone = false;
let noticeTimer;

const isLive = () => !isGone && ("live" in main.dataset || isBehind);

// ---- Saying how current the page is

function spell(millis) {
  const seconds = Math.floor(millis / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function announce(text, { lasting = false } = {}) {
  clearTimeout(noticeTimer);
  setText(notice, text);
  if (!lasting) noticeTimer = setTimeout(() => setText(notice, ""), NOTICE_MS);
}

// Runs by the clock, since a request to a stopped process neither succeeds nor fails.
function showAge() {
  const age = Date.now() - answeredAt;
  const isStale = isGone || (isLive() && age > STALE_AFTER_MS);
  if (isStale && !isGone && !document.body.classList.contains("stale")) {
    const time = new Date(answeredAt).toLocaleTimeString();
    announce(`The service does not answer. This page shows how things stood at ${time}.`, { lasting: true });
  }
  document.body.classList.toggle("stale", isStale);
  if (isStale) setText(pulse, `stale, ${spell(age)} old`);
  else if (isBehind) setText(pulse, "live, but for the selection");
  else setText(pulse, isLive() ? "live" : "");
}

// ---- Updating

function localiseTimes(root) {
  const today = new Date().toDateString();
  for (const element of root.querySelectorAll("time[data-millis]")) {
    const time = new Date(Number(element.dataset.millis));
    element.textContent = time.toDateString() === today ? time.toLocaleTimeString() : time.toLocaleString();
  }
}

function morph(next) {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  const range = selection.rangeCount && (isPressing || !selection.isCollapsed) ? selection.getRangeAt(0) : null;
  // Found beforehand, since moving a row takes the selection out of it.
  const selected = new Set();
  const walker = document.createTreeWalker(main, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
  while (range && walker.nextNode()) {
    if (range.intersectsNode(walker.currentNode)) selected.add(walker.currentNode);
  }
  isBehind = false;
  const mayChange = (node) => {
    isBehind ||= selected.has(node);
    return !selected.has(node);
  };
  const beforeNodeMorphed = (old, fresh) => {
    if (old.id === "filter" || old.isEqualNode(fresh)) return false;
    return old.matches?.(TEXT_BLOCKS) === false || mayChange(old);
  };
  Idiomorph.morph(main, next, { callbacks: { beforeNodeMorphed, beforeNodeRemoved: mayChange } });
  const hasMoved = selection.anchorNode !== anchorNode || selection.focusNode !== focusNode;
  if (range && hasMoved && anchorNode.isConnected && focusNode.isConnected) {
    selection.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
}

function show(next) {
  const missing = next.querySelector("#missing");
  if (missing) {
    // What was last known of the job is of more use than an empty page.
    isGone = true;
    dialog?.close();
    main.querySelectorAll("[data-cancel]").forEach((button) => button.remove());
    return announce(`${missing.textContent} This page shows what was last known of it.`, { lasting: true });
  }
  answeredAt = Date.now();
  if (document.body.classList.contains("stale")) announce("");
  if (next.dataset.engine !== main.dataset.engine) {
    // The same ids now mean other jobs, so no row may be taken for an old one.
    dialog?.close();
    main.replaceChildren(...main.querySelectorAll("#filter"));
    announce("The service has restarted, or another instance of it has answered. This page now shows that one.");
  }
  localiseTimes(next);
  morph(next);
}

async function refresh() {
  const request = ++latestRequest;
  const options = { redirect: "error", signal: AbortSignal.timeout(GIVE_UP_MS) };
  const text = await fetch(location.href, options).then((response) => response.text()).catch(() => "");
  // A proxy's error page, or a login, is no answer.
  const next = new DOMParser().parseFromString(text, "text/html").querySelector("main[data-engine]");
  if (next && request === latestRequest) show(next);
  showAge();
}

async function keepCurrent() {
  const clock = setInterval(() => document.hidden || showAge(), 250);
  while (!isGone) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    if (isLive() && !document.hidden) await refresh().catch(reportError);
    if (!isLive() && !isGone) return clearInterval(clock);
  }
}

// ---- Cancelling

async function cancel(address) {
  announce("Cancelling…", { lasting: true });
  const options = { method: "POST", headers: { "X-Tindra-Cancel": "1" }, signal: AbortSignal.timeout(GIVE_UP_MS) };
  const response = await fetch(address, options).catch(() => null);
  const { error } = (await response?.json().catch(() => null)) ?? {};
  if (response?.status === 202) announce("");
  else if (response) announce(`Nothing was cancelled: ${error ?? `the answer was ${response.status}`}.`);
  else announce("The service did not answer, so the job may not have been cancelled.");
  await refresh();
}

// The second click of a double click lands on whatever has come under the pointer.
const isRepeat = (click) => click.detail > 1;

main.addEventListener("click", (click) => {
  const button = click.target.closest("[data-cancel]");
  if (!button || isRepeat(click)) return;
  dialog.dataset.address = button.dataset.cancel;
  setText(dialog.querySelector("#question"), `${button.getAttribute("aria-label")}?`);
  setText(dialog.querySelector("#consequence"), button.dataset.consequence);
  dialog.showModal();
});

dialog?.addEventListener("click", (click) => {
  if (!click.target.matches("button") || isRepeat(click)) return;
  dialog.close();
  if (click.target.id === "proceed") cancel(dialog.dataset.address);
});

// ---- Starting

// So that neither an update nor a reload can show another engine's job under this one's id.
if ("pinned" in main.dataset) {
  const address = new URL(location.href);
  address.searchParams.set("engine", main.dataset.engine);
  history.replaceState(null, "", address);
}
addEventListener("pointerdown", () => (isPressing = true));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (isPressing = false));
document.addEventListener("visibilitychange", () => document.hidden || !isLive() || refresh());
localiseTimes(document);
showAge();
keepCurrent();
