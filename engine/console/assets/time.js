// Writes each <time> in the viewer's zone and language, by the server's clock.

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const thisYear = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock });
const otherYear = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", ...clock });
const inFull = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });
const units = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

let serverAhead = 0;

function span(seconds, parts) {
  const first = units.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0s";
  const words = [];
  for (const [unit, size] of units.slice(first, first + parts)) {
    if (seconds >= size) words.push(Math.floor(seconds / size) + unit);
    seconds %= size;
  }
  return words.join(" ");
}

const styles = {
  at: (instant, now) => (instant.getFullYear() === now.getFullYear() ? thisYear : otherYear).format(instant),
  since: (instant, now) => span((now - instant) / 1000, 2),
  ago(instant, now) {
    const seconds = (instant - now) / 1000;
    if (Math.abs(seconds) < 1) return seconds > 0 ? "now" : "just now";
    return seconds > 0 ? `in ${span(seconds, seconds < 600 || seconds > 3600 ? 2 : 1)}` : `${span(-seconds, 1)} ago`;
  },
};

export function writeTimes(within, selector = "time") {
  const now = new Date(Date.now() + serverAhead);
  for (const time of within.querySelectorAll(selector)) {
    const instant = new Date(time.dateTime);
    const text = styles[time.dataset.as](instant, now);
    if (time.firstChild.data !== text) time.firstChild.data = text;
    time.title ||= inFull.format(instant);
  }
}

export function setClock(page) {
  const ahead = Date.parse(page.documentElement.dataset.now) - Date.now();
  // A small difference is the trip from the server, and following it would make seconds stutter.
  serverAhead = Math.abs(ahead) > 2000 ? ahead : 0;
}

export function keepTime() {
  // A page that the Back button restores carries the time at which it was first drawn.
  if (performance.getEntriesByType("navigation")[0]?.type !== "back_forward") setClock(document);
  writeTimes(document);
  setInterval(() => document.hidden || writeTimes(document, "time:not([data-as=at])"), 1000);
}
