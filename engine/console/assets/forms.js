// Sends forms without leaving the page, so that a refusal appears beside its field and nothing typed is lost.

import { guardPresses } from "./aim.js";
import { refresh, suspend } from "./live.js";
import { writeTimes } from "./time.js";

const unsaved = new Set();

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function toast(text, tone = "ok") {
  const note = element("div", `notice ${tone}`);
  note.append(element("i", "mark"), element("p", "", text));
  note.onclick = () => (note.hidden = true);
  document.getElementById("toasts").replaceChildren(note);
  setTimeout(note.onclick, tone === "ok" ? 4000 : 12000);
}

function fill(target, html) {
  const parsed = new DOMParser().parseFromString(html, "text/html").body;
  writeTimes(parsed);
  target.replaceChildren(...parsed.childNodes);
}

// controlFor finds the control of a path such as blackouts[1].cron, or of the nearest part of it.
function controlFor(form, path) {
  const controls = [...form.querySelectorAll("[name]:enabled:not([type=hidden])")];
  for (; path; path = path.replace(/(^|[.[])[^.[]*$/, "")) {
    const found = controls.find(({ name }) => name === path || name.endsWith(`.${path}`))
      ?? controls.findLast(({ name, type }) => name.startsWith(`${path}.`) && type !== "radio");
    if (found) return found;
  }
}

function clearProblem(form) {
  form.querySelector(".problem[role=alert]")?.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-errormessage");
  }
}

const labelOf = (control) => control?.closest("label")?.firstChild.textContent.trim().replace(/ \(.*/, "") || control?.ariaLabel;

// inWords calls fields as the form does, where a message has the API's names for them.
function inWords(form, { field, rule, remedy }) {
  const text = (rule + (remedy ? `; ${remedy}` : ""))
    .replace("read it again and repeat the edit", "reload the page and repeat the edit")
    .replace(/(?<!["\w])[a-z]+(_[a-z]+)+(?!["\w])/g, (name) => (labelOf(controlFor(form, name)) ? `“${labelOf(controlFor(form, name))}”` : name));
  return field ? `${labelOf(controlFor(form, field)) ?? field}: ${text}` : text;
}

function unfold(control) {
  for (let fold = control.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

function showProblem(form, { field, rule, remedy }) {
  const control = controlFor(form, field);
  // A rule such as "is required" is written to follow its field's name.
  const text = inWords(form, control ? { rule: rule.replace(/^(is|has|must|applies) /, "this $1 "), remedy } : { field, rule, remedy });
  const beside = control?.closest(".field"), place = beside ?? form.querySelector("[data-problem]");
  if (!place) return toast(text, "bad");
  const message = Object.assign(element("p", "problem", text[0].toUpperCase() + text.slice(1)), { id: "problem", role: "alert" });
  if (beside) beside.firstElementChild.after(message);
  else place.before(message);
  if (!control) return;
  unfold(control);
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-errormessage", message.id);
  control.focus();
  control.scrollIntoView({ block: "center" });
}

// values numbers the rows of a list as they now stand, since rows come and go.
function values(form) {
  form.querySelectorAll("[data-row]").forEach((row, index) => {
    for (const control of row.querySelectorAll("[name]")) control.name = control.name.replace(/\[\d*\]/, `[${index}]`);
  });
  return new URLSearchParams(new FormData(form));
}

async function post(address, body) {
  try {
    const response = await fetch(address, { method: "POST", headers: { Accept: "application/json" }, body });
    return await response.json();
  } catch {
    return { problem: { rule: "the server did not answer, and may or may not have done it", remedy: "check before you try again" } };
  }
}

function confirmed(question, verb) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  // The close event of the question before may come after this one has opened.
  return new Promise((answer) => (dialog.onclose = () => dialog.open || answer(dialog.returnValue === "yes")));
}

// A form with several actions has a formaction, and perhaps a question, on each button.
async function submit(form, submitter) {
  // Read now: a live update may turn Pause into Resume while a question is open.
  const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action"), body = values(form);
  const question = (submitter?.dataset.confirm ?? form.dataset.confirm)?.replace("{ticked}", form.querySelector("[data-ticked]")?.textContent ?? "{ticked}");
  if (form.ariaBusy || question && !await confirmed(question, (submitter ?? form.querySelector("button")).textContent)) return;
  form.ariaBusy = "true";
  // A page must not redraw itself as missing while it is being deleted.
  suspend();
  const answer = await post(address, body);
  if (answer.location) {
    unsaved.delete(form);
    sessionStorage.notice = answer.notice ?? "";
    return location.assign(answer.location);
  }
  form.ariaBusy = null;
  refresh();
  clearProblem(form);
  if (answer.problem) return showProblem(form, answer.problem);
  form.closest("dialog")?.close();
  form.reset();
  if (answer.notice) toast(answer.notice);
  if (answer.html) {
    fill(document.getElementById("result"), answer.html);
    document.getElementById("result").showModal();
  }
}

// A fieldset with data-when="name=a,b" is part of its form only while that control has one of those values.
function showRelevant(form) {
  for (const group of form.querySelectorAll("[data-when]")) {
    const [name, wanted] = group.dataset.when.split("=");
    group.hidden = group.disabled = !wanted.split(",").includes(form.elements[name].value);
  }
}

async function preview(form) {
  const panel = form.querySelector("[data-preview]");
  if (!panel) return;
  const asked = (panel.asked = post(panel.dataset.preview, values(form)));
  const { html, problem } = await asked;
  if (panel.asked !== asked) return;
  if (html) fill(panel, html);
  else panel.replaceChildren(element("p", "problem", inWords(form, problem)));
}

function filter(form) {
  const query = new URLSearchParams([...values(form)].filter(([, value]) => value));
  history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
  refresh();
}

// A checkbox's value may name several things.
function countTicked(form) {
  const counter = form.querySelector("[data-ticked]");
  if (!counter) return;
  const names = new FormData(form).getAll(counter.dataset.ticked).flatMap((value) => value.split(" "));
  counter.textContent = `${new Set(names).size} selected`;
}

function edited(form) {
  showRelevant(form);
  countTicked(form);
  if (form.matches("[data-guard]")) unsaved.add(form);
  clearTimeout(form.settling);
  form.settling = setTimeout(form.matches("[data-filter]") ? filter : preview, 150, form);
}

const clicks = {
  "[data-open]"(button) {
    const dialog = document.getElementById(button.dataset.open);
    dialog.showModal();
    dialog.querySelectorAll("form").forEach(prepare);
  },
  "[data-close]": (button) => button.closest("dialog").close(),
  "[data-add]"(button) {
    const template = document.getElementById(button.dataset.add);
    const rows = button.form.querySelector("[data-rows]");
    rows.append(template.content.cloneNode(true));
    rows.lastElementChild.querySelector("input").focus();
  },
  "[data-remove]"(button) {
    const { form } = button;
    button.closest("[data-row]").remove();
    edited(form);
  },
  async "[data-copy]"(button) {
    getSelection().selectAllChildren(button.previousElementSibling);
    await navigator.clipboard?.writeText(button.previousElementSibling.textContent).then(() => toast("Copied"), () => {});
  },
};

function prepare(form) {
  showRelevant(form);
  preview(form);
}

export function handleForms() {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    const send = form.matches("[data-filter]") ? filter : form.matches("[method=post]") && submit;
    if (!send) return;
    event.preventDefault();
    send(form, event.submitter);
  });
  // The browser can point out a field that it refuses only if that is shown.
  document.addEventListener("invalid", ({ target }) => unfold(target), true);
  guardPresses((text) => toast(text, "wait"));
  document.addEventListener("input", ({ target }) => {
    if (!target.form) return;
    // The box above the rows ticks those of this page, and clears all.
    for (const box of target.form.elements) {
      if (box.name && box.name === target.dataset.tickAll) box.checked = target.checked && !target.form.contains(box);
    }
    if (target.ariaInvalid) clearProblem(target.form);
    edited(target.form);
  });
  // A row that is ticked may leave a live list.
  document.addEventListener("redrawn", () => document.querySelectorAll("form").forEach(countTicked));
  document.addEventListener("click", ({ target }) => {
    for (const [selector, act] of Object.entries(clicks)) {
      const button = target.closest(selector);
      if (button) act(button);
    }
  });
  // The Back button may restore a page whose form had been sent.
  addEventListener("pageshow", () => document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));
  addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
  document.getElementById("zones")?.append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option("", zone)));
  document.querySelectorAll("form:not(dialog form)").forEach(prepare);
  if (sessionStorage.notice) toast(sessionStorage.notice);
  sessionStorage.removeItem("notice");
}
