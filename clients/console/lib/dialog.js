// Modal dialogs. The browser traps the focus in them, and gives it back.

import { fill, h, refocus } from "./dom.js";
import { button, problem, toastProblem } from "./ui.js";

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
  let outcome = Promise.resolve(false);

  const send = async () => {
    confirm.ariaBusy = "true";
    try {
      await submit?.();
      dialog.close();
      return true;
    } catch (error) {
      if (!dialog.open) toastProblem(error);
      fill(failure, problem(error));
      failure.scrollIntoView({ block: "nearest" });
      return false;
    } finally {
      confirm.ariaBusy = null;
    }
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!confirm.ariaBusy) outcome = send();
  });
  // What was sent cannot be called back, so its outcome is waited for, and is still told if a
  // second Escape or the Back button closes the dialog: it may be a key that is shown once.
  dialog.addEventListener("cancel", (event) => confirm.ariaBusy && event.preventDefault());
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const main = document.querySelector("main");
      dialog.remove();
      // A page that keeps itself up to date may have replaced the opener.
      if (main && opener && !opener.isConnected) refocus(main, opener);
      resolve(outcome);
    });
  });
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
