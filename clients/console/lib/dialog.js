// Modal dialogs. The browser traps the focus in them, and gives it back.

import { fill, h, refocus } from "./dom.js";
import { button, problem } from "./ui.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * Resolves to whether `submit` succeeded. If it throws, the dialog stays, with what was typed.
 * Without `submit` the dialog only informs.
 * @param {object} question
 * @param {string} question.title
 * @param {Child} question.body
 * @param {string} [question.action]
 * @param {boolean} [question.danger]
 * @param {() => unknown} [question.submit]
 * @returns {Promise<boolean>}
 */
export function ask({ title, body, action = "Save", danger = false, submit }) {
  const failure = h("div");
  const confirm = h("button", { class: `button ${danger ? "danger solid" : "primary"}` }, action);
  const cancel = button(submit ? "Cancel" : "Close", () => confirm.ariaBusy || dialog.close());
  const form = h(
    "form",
    null,
    h("h2", null, title),
    h("div", { class: "stack" }, body, failure),
    h("div", { class: "row dialog-actions" }, cancel, submit && confirm),
  );
  const dialog = h("dialog", { "aria-label": title }, form);
  const opener = document.activeElement;
  let done = false;

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    try {
      await submit?.();
      done = true;
      dialog.close();
    } catch (error) {
      fill(failure, problem(error));
      failure.scrollIntoView({ block: "nearest" });
    } finally {
      confirm.ariaBusy = null;
    }
  });
  // What was sent cannot be called back, so its outcome is waited for.
  dialog.addEventListener("cancel", (event) => confirm.ariaBusy && event.preventDefault());
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const main = document.querySelector("main");
      dialog.remove();
      // A page that keeps itself up to date may have replaced the opener.
      if (main && opener && !opener.isConnected) refocus(main, opener);
      resolve(done);
    });
  });
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
