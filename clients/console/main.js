// Decides between the sign-in form and the console.

import { openFrame } from "./frame.js";
import { ApiError, get, session } from "./lib/api.js";
import { closeDialogs } from "./lib/dialog.js";
import { applyTheme } from "./lib/theme.js";
import { refreshTimes } from "./lib/ui.js";
import { linkCode, showSignIn, signIn } from "./sign-in.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let visit = new AbortController();

function leave() {
  visit.abort();
  visit = new AbortController();
  closeDialogs();
}

/** @param {unknown} [failure] Why there is no session, if the user may wonder. */
async function start(failure) {
  leave();
  const { signal } = visit;
  const code = linkCode();
  try {
    if (code) {
      history.replaceState(null, "", location.pathname);
      await signIn(code);
    }
    if (session.read()) return openFrame(app, await get("/v1/whoami", {}, signal), signal, start);
  } catch (error) {
    failure = error;
  }
  if (!signal.aborted) showSignIn(app, failure, start);
}

session.events.addEventListener("ended", () =>
  start(
    new ApiError(401, {
      detail: "your session has ended",
      hint: "Sign in again to go on where you were.",
    }),
  ),
);
addEventListener("hashchange", () => linkCode() && start());
setInterval(refreshTimes, 5000);
applyTheme();
start();
