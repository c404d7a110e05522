import { keepTime } from "./time.js";
import { stayLive } from "./live.js";
import { handleForms } from "./forms.js";
import { handleKeys } from "./keys.js";
import { followOutput } from "./output.js";

const root = document.documentElement;

function remember(name, value) {
  document.cookie = `${name}=${value}; path=/console; max-age=31536000; samesite=lax`;
}

// The server draws axes and reads typed times in the viewer's zone.
function tellZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const told = () => document.cookie.split("; ").includes(`belfry_zone=${zone}`);
  if (told()) return;
  remember("belfry_zone", zone);
  if (told() && root.dataset.zone) location.reload();
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  remember("belfry_theme", root.dataset.theme);
}

// The code of a one-time link is in its fragment, which no server or proxy logs.
function redeemLink() {
  const form = document.getElementById("welcome");
  if (!form) return;
  form.elements.code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.requestSubmit();
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) switchTheme();
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

// A new link differs from the last only in its fragment, so the page is not loaded again.
addEventListener("hashchange", redeemLink);

tellZone();
keepTime();
handleForms();
handleKeys();
stayLive();
followOutput();
redeemLink();
