// Trades a one-time link's code, or an identity's key, for a session.

import { brand } from "./frame.js";
import { call, session } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { card, copyable, field, problem } from "./lib/ui.js";

export function linkCode() {
  return /^#code=(.+)$/.exec(location.hash)?.[1];
}

/** @param {string} key It is sent once, and not kept. */
export async function signIn(key) {
  if (!/^[!-~]+$/.test(key))
    throw new Error("that is not a key: paste it whole, with nothing around it");
  session.keep((await call("POST", "/v1/sessions", { key })).key);
}

/**
 * @param {HTMLElement} app
 * @param {unknown} failure
 * @param {() => unknown} signedIn
 */
export function showSignIn(app, failure, signedIn) {
  const status = h("div", null, failure ? problem(failure) : null);
  const key = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    spellcheck: "false",
  });
  const submit = h("button", { class: "button primary" }, "Sign in");

  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      await signIn(key.value.trim());
      signedIn();
    } catch (error) {
      fill(status, problem(error));
      key.select();
      submit.ariaBusy = null;
    }
  };

  document.title = "Sign in · Locum";
  fill(
    app,
    h(
      "main",
      { class: "sign-in" },
      brand(),
      card(
        null,
        h("h1", null, "Sign in"),
        status,
        h("p", { class: "muted" }, "Run this in a terminal, and it opens a one-time link."),
        copyable("locum console"),
        h("p", { class: "divider" }, "or"),
        h(
          "form",
          { class: "stack", onsubmit },
          field("Identity key", key, [
            "From ",
            h("code", null, "locum identity add"),
            ". The console does not keep it.",
          ]),
          submit,
        ),
      ),
    ),
  );
  key.focus();
}
