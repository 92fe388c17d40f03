// The menu, and the page that the address names.

import { get, remove, session } from "./lib/api.js";
import { closeDialogs } from "./lib/dialog.js";
import { fill, h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { poll } from "./lib/poll.js";
import { currentRoute, href } from "./lib/router.js";
import { themePicker } from "./lib/theme.js";
import { badge, button, card, empty, header, problem } from "./lib/ui.js";
import { PAGES } from "./pages/index.js";

/** @typedef {import("./lib/router.js").Me} Me */
/** @typedef {import("./lib/router.js").Page} Page */
/** @typedef {import("./pages/index.js").PageEntry} PageEntry */

const WAITING_POLL_MS = 2000;
const WAITING_COUNTED = 99;

export function brand() {
  return h(
    "div",
    { class: "brand" },
    h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }),
    "Locum",
  );
}

/**
 * @param {Me} me
 * @param {(failure?: unknown) => unknown} signedOut
 */
function account(me, signedOut) {
  const signOut = async () => {
    let failure;
    await remove("/v1/sessions/current").catch((error) => (failure = error));
    session.forget();
    history.replaceState(null, "", location.pathname);
    signedOut(failure);
  };
  return h(
    "div",
    { class: "account" },
    h(
      "div",
      { class: "row spread" },
      h("strong", { title: me.name }, me.name),
      badge(me.role, "info"),
    ),
    h("div", { class: "row spread" }, themePicker(), button("Sign out", signOut, "quiet")),
  );
}

/**
 * @param {PageEntry | undefined} entry
 * @param {Page} page
 */
async function renderPage(entry, page) {
  if (!entry) {
    fill(
      page.root,
      header("Not found"),
      card(null, empty("There is no such page", "Choose one from the menu.")),
    );
  } else if (!entry.roles.includes(page.me.role)) {
    fill(
      page.root,
      header(entry.title),
      card(
        null,
        empty(
          `Not for the role ${page.me.role}`,
          `These roles see this page: ${entry.roles.join(", ")}.`,
        ),
      ),
    );
  } else {
    try {
      await (await entry.load()).render(page);
    } catch (error) {
      fill(
        page.root,
        header(entry.title),
        problem(error),
        h("div", { class: "row" }, button("Try again", page.reload)),
      );
    }
  }
}

/**
 * @param {HTMLElement} app
 * @param {Me} me
 * @param {AbortSignal} signal Aborted when the session is over.
 * @param {(failure?: unknown) => unknown} signedOut
 */
export function openFrame(app, me, signal, signedOut) {
  const offered = PAGES.filter((entry) => entry.roles.includes(me.role));
  const main = h("main", { tabindex: -1 });
  const waiting = h("span", { class: "waiting", hidden: true });
  const links = offered.map((entry) =>
    h(
      "a",
      { href: href(entry.name) },
      icon(entry.name),
      entry.title,
      entry.name === "approvals" && waiting,
    ),
  );
  let shown = new AbortController();
  let title = "";

  const setTitle = () =>
    (document.title = `${waiting.hidden ? "" : `(${waiting.textContent}) `}${title} · Locum`);

  const countWaiting = async () => {
    const { items, next } = await get("/v1/approvals", { limit: WAITING_COUNTED }, signal);
    fill(waiting, items.length, next && "+");
    waiting.hidden = items.length === 0;
    setTitle();
  };

  // The last page stays until the next is ready, so nothing flashes.
  const show = async () => {
    shown.abort();
    shown = new AbortController();
    const { name, arg, query } = currentRoute();
    const entry = name ? PAGES.find((candidate) => candidate.name === name) : offered[0];
    /** @type {Page} */
    const page = {
      root: h("div", { class: "page" }),
      me,
      arg,
      query,
      signal: shown.signal,
      reload: async () => (page.signal.aborted ? undefined : show()),
    };

    links.forEach((link, index) => (link.ariaCurrent = offered[index] === entry ? "page" : null));
    main.ariaBusy = "true";
    await renderPage(entry, page);
    if (page.signal.aborted) return;
    fill(main, page.root);
    main.ariaBusy = null;
    title = entry?.title ?? "Not found";
    setTitle();
  };

  addEventListener(
    "hashchange",
    async ({ oldURL, newURL }) => {
      closeDialogs();
      await show();
      // A change of tab or filter leaves the user where they were.
      const samePage = oldURL.split("?")[0] === newURL.split("?")[0];
      if (samePage && main.querySelector(":focus")) return;
      main.focus({ preventScroll: true });
      scrollTo(0, 0);
    },
    { signal },
  );
  signal.addEventListener("abort", () => shown.abort());

  fill(
    app,
    h(
      "div",
      { class: "frame" },
      h(
        "header",
        { class: "side" },
        h(
          "button",
          { type: "button", class: "button skip", onclick: () => main.focus() },
          "Skip to the page",
        ),
        brand(),
        h("nav", { class: "menu", "aria-label": "Pages" }, links),
        account(me, signedOut),
      ),
      main,
    ),
  );
  if (offered.some((entry) => entry.name === "approvals")) {
    poll(signal, WAITING_POLL_MS, countWaiting, { always: true });
  }
  show();
}
