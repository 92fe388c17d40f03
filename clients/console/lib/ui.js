// The parts that pages are made of. console.css has their looks.

import { ApiError } from "./api.js";
import { fill, h } from "./dom.js";
import { clock, relative, sentence } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"ok" | "bad" | "warn" | "info" | "plain"} Tone */

const TOAST_MS = 6000;
let fieldsMade = 0;

/**
 * @param {Child} title
 * @param {Child} [lede]
 * @param {...Child} actions
 */
export function header(title, lede, ...actions) {
  return h(
    "header",
    { class: "page-header" },
    h("div", null, h("h1", null, title), lede && h("p", { class: "muted" }, lede)),
    h("div", { class: "row" }, ...actions),
  );
}

/**
 * @param {Child} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h("section", { class: "card" }, title && h("h2", null, title), ...children);
}

/**
 * At phone width each row becomes a block, with its columns' titles beside the values.
 * @template Row
 * @param {string} label
 * @param {{title: string, cell: (row: Row) => Child, class?: string}[]} columns
 * @param {Row[]} rows
 */
export function table(label, columns, rows) {
  const titles = columns.map((column) =>
    h(
      "th",
      { scope: "col", class: column.class },
      column.title || h("span", { class: "spoken" }, "Actions"),
    ),
  );
  const lines = rows.map((row) =>
    h(
      "tr",
      null,
      columns.map((column) =>
        h(
          "td",
          { class: column.class, "data-title": column.title },
          h("div", null, column.cell(row)),
        ),
      ),
    ),
  );
  return h(
    "div",
    { class: "table" },
    h(
      "table",
      { "aria-label": label },
      h("thead", null, h("tr", null, titles)),
      h("tbody", null, lines),
    ),
  );
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {string[]} names */
export function chips(names) {
  return h(
    "span",
    { class: "chips" },
    names.map((name) => h("code", { class: "chip" }, name)),
  );
}

/**
 * While an action that returns a promise runs, further presses do nothing. Its failure is a toast.
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} action
 * @param {"" | "primary" | "danger" | "quiet"} [kind]
 */
export function button(label, action, kind = "") {
  const element = h("button", { type: "button", class: `button ${kind}` }, label);
  element.addEventListener("click", async (event) => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action(event);
    } catch (error) {
      toastProblem(error);
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  control.id ||= `field-${++fieldsMade}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("p", { id: `${control.id}-hint`, class: "hint" }, hint),
  );
}

/**
 * @param {string} title
 * @param {Child} text
 * @param {string} [command] What to run so that there is something to see.
 */
export function empty(title, text, command) {
  return h(
    "div",
    { class: "empty" },
    icon("inbox"),
    h("p", { class: "empty-title" }, title),
    h("p", { class: "muted" }, text),
    command && copyable(command),
  );
}

/** @param {unknown} error */
export function wasAborted(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @param {unknown} error */
function explain(error) {
  const hint = error instanceof ApiError ? error.hint : "";
  const quoted = hint
    .split(/['`](locum [^'`]*)['`]/)
    .map((part, index) => (index % 2 ? h("code", null, part) : part));
  return [
    h("strong", null, sentence(error instanceof Error ? error.message : String(error))),
    " ",
    quoted,
  ];
}

/** @param {unknown} error */
export function toastProblem(error) {
  if (!wasAborted(error)) toast(explain(error), "bad");
}

/** @param {unknown} error */
export function problem(error) {
  return h("div", { class: "notice bad", role: "alert" }, explain(error));
}

/**
 * @param {Tone} tone
 * @param {...Child} children
 */
export function notice(tone, ...children) {
  return h("div", { class: `notice ${tone}` }, ...children);
}

/**
 * Names and values. Those with no value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  return h(
    "dl",
    { class: "facts" },
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
  );
}

/**
 * @param {string} label
 * @param {[text: string, address: string, current: boolean][]} choices
 */
export function tabs(label, choices) {
  return h(
    "nav",
    { class: "tabs", "aria-label": label },
    choices.map(([text, address, current]) =>
      h(
        "a",
        { href: address, "aria-current": current ? "true" : null, "data-key": `${label}:${text}` },
        text,
      ),
    ),
  );
}

/**
 * Links through a list that has the newest first.
 * @param {string | null} newest Its address, unless that page is shown.
 * @param {string | null} older Its address, if there is more.
 */
export function pager(newest, older) {
  return h(
    "div",
    { class: "row" },
    newest && h("a", { class: "button", href: newest }, "Back to the newest"),
    older && h("a", { class: "button", href: older }, "Older"),
  );
}

/**
 * Keeps its lines, and scrolls if it is long.
 * @param {string} text
 */
export function code(text) {
  return h("pre", { class: "code", tabindex: 0 }, text);
}

/** @param {string} text */
export function copyable(text) {
  const shown = h("code", null, text);
  // The button itself answers, since a dialog would cover a toast.
  const copy = async () => {
    getSelection()?.selectAllChildren(shown);
    try {
      await navigator.clipboard.writeText(text);
      fill(control, "Copied");
    } catch {
      fill(control, "Copy it by hand");
    }
    setTimeout(() => fill(control, "Copy"), TOAST_MS);
  };
  const control = Object.assign(button("Copy", copy, "quiet"), { ariaLive: "polite" });
  return h("div", { class: "copyable" }, shown, control);
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export function toast(text, tone = "ok") {
  const element = h("div", { class: `toast ${tone}` }, text);
  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/**
 * As in "3 min ago"; `refreshTimes` keeps it true.
 * @param {string} instant
 */
export function time(instant) {
  return h("time", { class: "relative", datetime: instant, title: instant }, relative(instant));
}

/**
 * As in "14:03:59".
 * @param {string} instant
 */
export function exactTime(instant) {
  return h("time", { datetime: instant, title: instant }, clock(instant));
}

export function refreshTimes() {
  for (const element of document.querySelectorAll("time.relative")) {
    const text = relative(element.getAttribute("datetime") ?? "");
    if (element.textContent !== text) fill(element, text);
  }
}
