// Keyboard shortcuts. The dialog that "?" opens lists them.

let going = false;

function moveInList(by) {
  const links = [...document.querySelectorAll("main a.name")];
  const at = links.indexOf(document.activeElement);
  links[Math.min(Math.max(at + by, 0), links.length - 1)]?.focus();
}

const shortcuts = {
  "/": () => document.querySelector("main input[type=search]")?.focus(),
  "?": () => document.getElementById("shortcuts")?.showModal(),
  n: () => document.querySelector("main [data-new]")?.click(),
  j: () => moveInList(1),
  k: () => moveInList(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[type=checkbox]")?.click(),
  m: () => document.querySelector(".bulk button")?.focus(),
  g: () => (going = true),
};

export function handleKeys() {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const modified = event.ctrlKey || event.metaKey;
    if (key === "Enter" && modified) target.form?.requestSubmit();
    if (key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
    if (modified || event.altKey || target.closest("input:not([type=checkbox]), select, textarea") || document.querySelector("dialog[open]")) return;
    const place = going && [...document.querySelectorAll(".nav a")].find((link) => link.dataset.key === key);
    going = false;
    const act = place ? () => place.click() : shortcuts[key];
    if (act) {
      event.preventDefault();
      act();
    }
  });
}
