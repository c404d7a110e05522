// Keeps a press from reaching a button that it was not meant for: the second half of a double click,
// a held key, or a press just after the page put another action under the pointer or the focus.

// reactionTime is how long it takes to notice a change and hold back a press.
const reactionTime = 500;
const guarded = "form[method] button:not([data-add], [data-copy]), [data-open]";

let pointer;
const changedAt = { pointer: -Infinity, focus: -Infinity };

function actionOf(element) {
  const button = element?.closest(guarded);
  return button ? `${button.form?.getAttribute("action")} ${button.textContent}` : "";
}

const aims = () => ({ pointer: actionOf(pointer && document.elementFromPoint(...pointer)), focus: actionOf(document.activeElement) });

// redraw notes whether a change to the page alters what a press would do.
export function redraw(change) {
  const before = aims();
  change();
  for (const [aim, action] of Object.entries(aims())) {
    if (action && action !== before[aim]) changedAt[aim] = performance.now();
  }
}

// guardPresses calls tell when it drops a press that was not a repeat.
export function guardPresses(tell) {
  function drop(event) {
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("pointermove", (event) => {
    const aimed = aims().pointer;
    pointer = [event.clientX, event.clientY];
    if (aims().pointer !== aimed) changedAt.pointer = -Infinity;
  }, { passive: true });
  addEventListener("focusin", () => (changedAt.focus = -Infinity));
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && !event.target.matches("textarea") && drop(event), true);
  addEventListener("click", (event) => {
    if (!event.isTrusted || !event.target.closest(guarded)) return;
    if (event.detail > 1) return drop(event);
    if (event.timeStamp - changedAt[event.detail ? "pointer" : "focus"] < reactionTime) {
      drop(event);
      tell("That button had only just appeared, so nothing was done. Press it again if you mean it.");
    }
  }, true);
}
