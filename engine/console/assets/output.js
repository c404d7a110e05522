// Streams a run's output into its panel.

import { pause } from "./live.js";

const mostCharacters = 500_000;
const stepHeading = /^(==> .* <==)$/m;
const terminalCodes = /\x1b\[[0-9;?]*[A-Za-z]/g;

function append(panel, text) {
  const atEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 24;
  text.replace(terminalCodes, "").split(stepHeading).forEach((part, index) => {
    if (part) panel.append(index % 2 ? Object.assign(document.createElement("span"), { textContent: part }) : part);
  });
  let extra = panel.textContent.length - mostCharacters;
  if (extra > 0 || text.length === mostCharacters) document.getElementById("output-cut").hidden = false;
  while (extra > 0) {
    const oldest = panel.firstChild;
    const { textContent } = oldest;
    if (textContent.length > extra) oldest.textContent = textContent.slice(extra);
    else oldest.remove();
    extra -= textContent.length;
  }
  if (atEnd) panel.scrollTop = panel.scrollHeight;
}

export function followOutput() {
  const panel = document.getElementById("output");
  if (!panel) return;
  const decoder = new TextDecoder();
  let offset = Number(panel.dataset.offset);
  let reading, unwritten = "", ended = false;

  // Text is laid out once a frame, however fast it comes.
  function write(text) {
    if (!unwritten) requestAnimationFrame(() => {
      if (unwritten) append(panel, unwritten);
      unwritten = "";
    });
    unwritten = (unwritten + text).slice(-mostCharacters);
  }

  async function read(signal) {
    const response = await fetch(`${panel.dataset.source}&follow=true&offset=${offset}`, { signal });
    if (!response.ok || response.redirected) throw new Error(response.statusText);
    for (const reader = response.body.getReader(); ;) {
      const { done, value } = await reader.read();
      if (done) return;
      offset += value.length;
      write(decoder.decode(value, { stream: true }));
    }
  }

  async function follow() {
    reading?.abort();
    const { signal } = (reading = new AbortController());
    while (!ended && !signal.aborted && !document.hidden) {
      try {
        await read(signal);
        ended = true;
        panel.dataset.empty = "Nothing was printed.";
      } catch {
        await pause(2000, signal);
      }
    }
  }

  document.addEventListener("visibilitychange", follow);
  follow();
}
