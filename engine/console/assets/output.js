// Keeps a panel of output current. The server draws the lines, and sends what changes.

import { pause } from "./live.js";

const mostLines = 10_000;
const mostCharacters = 2_000_000;
const mostHighlights = 2000;

// The 256 colours of xterm: 16 chosen to read well on the panel, a cube of six levels a channel, and greys.
// Text is never too dark to read.
function palette() {
  const named = "6b7385 ff7b7b 5fd38d e5c062 7aa7ff d699f2 5fd0dc d5dae4 8d97aa ff9d9d 8ce8ad f7dc8b a3c2ff e6b8fa 8fe6ee ffffff".split(" ");
  const level = (n) => (n % 6 ? 55 + 40 * (n % 6) : 0);
  const rules = [];
  for (let n = 0; n < 256; n++) {
    const rgb = n < 232 ? [36, 6, 1].map((size) => level(Math.floor((n - 16) / size))) : Array(3).fill(10 * n - 2312);
    const colour = n < 16 ? `#${named[n]}` : `rgb(${rgb})`;
    const classes = (kind, first) => `.term-${kind}x${n}` + (n < 8 ? `, .term-${kind}${first + n}` : n < 16 ? `, .term-${kind}i${first + 52 + n}` : "");
    rules.push(`${classes("fg", 30)} { color: oklch(from ${colour} max(l, .6) c h) }`, `${classes("bg", 40)} { background: color-mix(in srgb, ${colour} 45%, #11151c) }`);
  }
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(rules.join("\n"));
  return sheet;
}

// rangesOf finds text in a line, also where it spans a change of colour.
function* rangesOf(line, pattern) {
  const place = (offset) => {
    const texts = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
    while (offset > texts.nextNode().length) offset -= texts.currentNode.length;
    return [texts.currentNode, offset];
  };
  for (const match of line.textContent.matchAll(pattern)) {
    const range = new Range();
    range.setStart(...place(match.index));
    range.setEnd(...place(match.index + match[0].length));
    yield range;
  }
}

async function* updatesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ;) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

class OutputPanel extends HTMLElement {
  #reading = new AbortController();
  #ended = false;
  #typing;
  #resume = () => this.#ended || this.#follow();

  #part(name) {
    return this.querySelector(`#${name}`);
  }

  connectedCallback() {
    const times = this.#part("output-times");
    times.checked = Boolean(localStorage.outputTimes);
    times.onchange = () => (localStorage.outputTimes = times.checked ? "on" : "");
    this.#part("output-find").oninput = () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#follow(), 250);
    };
    document.addEventListener("visibilitychange", this.#resume);
    this.#resume();
  }

  disconnectedCallback() {
    document.removeEventListener("visibilitychange", this.#resume);
    this.#reading.abort();
  }

  // Each connection starts over, so a broken one loses and repeats nothing.
  async #follow() {
    this.#reading.abort();
    this.#ended = false;
    const { signal } = (this.#reading = new AbortController());
    const find = this.#part("output-find").value, offset = find ? 0 : Number(this.dataset.offset);
    const address = `${this.dataset.source}&${new URLSearchParams({ lines: true, follow: true, offset, find })}`;
    while (!this.#ended && !signal.aborted && !document.hidden) {
      try {
        const response = await fetch(address, { signal, cache: "no-store" });
        if (!response.ok || response.redirected) throw new Error(response.statusText);
        for await (const update of updatesOf(response)) {
          if (signal.aborted) return;
          this.#show(update, find, offset > 0);
          this.#ended = update.ended;
        }
        if (!this.#ended) throw new Error("the answer was cut short");
      } catch {
        if (!signal.aborted) this.#part("output-state").textContent = "Reconnecting…";
        await pause(2000, signal);
      }
    }
  }

  #show({ reset, drop, lines = [], cut, ended, matches }, find, skipped) {
    const panel = this.#part("output"), notice = this.#part("output-cut");
    const atEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 24;
    if (reset) {
      panel.replaceChildren();
      notice.hidden = !cut && !skipped;
    }
    for (; drop > 0; drop--) panel.lastChild?.remove();
    panel.insertAdjacentHTML("beforeend", lines.join(""));
    for (let count = panel.childElementCount, size = panel.textContent.length; count > mostLines || size > mostCharacters; count--) {
      size -= panel.firstChild.textContent.length;
      panel.firstChild.remove();
      notice.hidden = false;
    }
    panel.dataset.empty = find ? `No line has that${ended ? "" : " so far"}.` : ended ? "Nothing was printed." : "Waiting for output…";
    this.#part("output-state").textContent = find ? `${matches.toLocaleString()} matching ${matches === 1 ? "line" : "lines"}` : "";
    this.#highlight(find);
    if (atEnd) panel.scrollTop = panel.scrollHeight;
  }

  #highlight(find) {
    const pattern = new RegExp(find.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi"), ranges = [];
    for (let line = this.#part("output").lastChild; find && line && ranges.length < mostHighlights; line = line.previousSibling) {
      if (!line.className) ranges.push(...rangesOf(line, pattern));
    }
    CSS.highlights?.set("found", new Highlight(...ranges));
  }
}

export function followOutput() {
  document.adoptedStyleSheets.push(palette());
  customElements.define("output-panel", OutputPanel);
}
