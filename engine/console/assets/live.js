// Keeps a page current. It asks for the same page again, the server answers once
// something has changed, and only the nodes that differ are touched.

import { redraw } from "./aim.js";
import { setClock, writeTimes } from "./time.js";

const shortestGap = 1000;
const retryGap = 2000;

let asking = new AbortController();

// pause ends early, and quietly, on the signal.
export function pause(ms, signal) {
  return new Promise((resume) => {
    const end = () => {
      signal.removeEventListener("abort", end);
      resume();
    };
    setTimeout(end, ms);
    signal.addEventListener("abort", end);
  });
}

const sameKind = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

function morphAttributes(old, next) {
  const viewersOwn = (name) => name === "open" || name === "aria-busy";
  for (const { name } of [...old.attributes]) {
    if (!next.hasAttribute(name) && !viewersOwn(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value && !viewersOwn(name)) old.setAttribute(name, value);
  }
}

// An open dialog, and a form's refusal, are not the server's to remove.
const viewersNode = (node) => node.nodeName === "DIALOG" && node.open || node.id === "problem";

function morphChildren(old, next) {
  const wanted = new Set([...next.children].map((child) => child.id));
  const byID = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) byID.set(child.id, child);
    else if (!viewersNode(child)) child.remove();
  }
  let at = old.firstChild;
  for (const child of [...next.childNodes]) {
    if (at?.id === "problem") at = at.nextSibling;
    const known = byID.get(child.id);
    // Step over what has gone, since moving an element would cost it focus and scroll.
    while (known && at && !at.id) at = drop(at);
    const match = known ?? at;
    if (!match || !sameKind(match, child)) {
      old.insertBefore(child, at);
      continue;
    }
    if (match === at) at = at.nextSibling;
    else old.insertBefore(match, at);
    morph(match, child);
  }
  while (at) at = viewersNode(at) ? at.nextSibling : drop(at);
}

function drop(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function morph(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== next.data) old.data = next.data;
  } else if (!old.matches("[data-keep], dialog[open]") && !old.isEqualNode(next)) {
    morphAttributes(old, next);
    morphChildren(old, next);
  }
}

function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  // The viewer has signed in elsewhere, as someone who cannot see this project.
  if (!page.getElementById("pulse")) return location.reload();
  const focused = document.activeElement;
  setClock(page);
  writeTimes(page);
  document.title = page.title;
  document.documentElement.dataset.seq = page.documentElement.dataset.seq ?? "";
  document.documentElement.toggleAttribute("data-live", page.documentElement.hasAttribute("data-live"));
  redraw(() => {
    morph(document.getElementById("frame"), page.getElementById("frame"));
    if (focused.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  });
  document.dispatchEvent(new Event("redrawn"));
}

function report(tone, word) {
  document.getElementById("cut-off").hidden = tone !== "bad";
  const pulse = document.getElementById("pulse");
  pulse.className = `pulse ${tone}`;
  pulse.firstElementChild.textContent = word;
}

// A row that has been opened for reading keeps its list still.
const held = () => document.querySelector("[data-holds][open]");

async function ask(after, signal) {
  const response = await fetch(location.href, {
    headers: { "Belfry-After": after },
    // Otherwise the browser's cache makes a reload of this address wait for the answer.
    cache: "no-store",
    signal: AbortSignal.any([signal, AbortSignal.timeout(45000)]),
  });
  // A session that has ended must not take an open dialog with it.
  if (response.redirected && document.querySelector("dialog[open]")) return report("wait", "Signed out");
  if (response.redirected) return location.assign(response.url);
  if (response.status >= 500) throw new Error(response.statusText);
  const html = await response.text();
  if (signal.aborted || after && held()) return;
  show(html);
  report("ok", "Live");
}

async function watch(after, signal) {
  while (!signal.aborted && !document.hidden && document.documentElement.hasAttribute("data-live")) {
    try {
      await ask(after, signal);
      await pause(shortestGap, signal);
      while (held() && !signal.aborted) {
        report("wait", "Held");
        await pause(shortestGap, signal);
      }
      after = document.documentElement.dataset.seq;
    } catch {
      if (signal.aborted) return;
      report("bad", "Offline");
      after = "";
      await pause(retryGap, signal);
    }
  }
}

// refresh draws a live page again at once, or with a sequence, when the journal has moved past it.
export function refresh(after = "") {
  asking.abort();
  asking = new AbortController();
  watch(after, asking.signal);
}

export const suspend = () => asking.abort();

export function stayLive() {
  refresh(document.documentElement.dataset.seq);
  // A hidden tab asks for nothing, which leaves the browser's few connections to the others.
  document.addEventListener("visibilitychange", () => refresh());
  addEventListener("pagehide", suspend);
}
