// Form fields that know how to read themselves, and the parts that the pages of settings share.

import { h } from "./dom.js";
import { duration, shell } from "./format.js";
import { href } from "./router.js";
import { button, field, notice } from "./ui.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {NonNullable<import("./dom.js").Attributes> & {hint?: string}} Options */

/**
 * `read` throws if what was typed makes no sense.
 * @template Value
 * @typedef {{node: HTMLElement, read: () => Value}} Field
 */

const LITERAL = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
/** @type {Record<string, number>} */
const UNIT_SECONDS = { s: 1, m: 60, min: 60, h: 3600, d: 86400 };

/**
 * @param {string} label
 * @param {Options} [options] Those but `hint` are the control's attributes.
 */
export function textField(label, { hint, ...attributes } = {}) {
  const control = h("input", { ...LITERAL, ...attributes });
  return { node: field(label, control, hint), control, read: () => control.value.trim() || null };
}

/**
 * One item a line.
 * @param {string} label
 * @param {string[]} lines
 * @param {Options} [options]
 */
export function linesField(label, lines, { hint, ...attributes } = {}) {
  const rows = Math.min(Math.max(lines.length + 1, 2), 8);
  const control = h("textarea", {
    ...LITERAL,
    class: "mono",
    rows,
    value: lines.join("\n"),
    ...attributes,
  });
  const read = () =>
    control.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  return { node: field(label, control, hint), control, read };
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} choices
 * @param {Options} [options]
 */
export function selectField(label, choices, { hint, ...attributes } = {}) {
  const control = h(
    "select",
    attributes,
    choices.map(([value, text]) => h("option", { value }, text)),
  );
  return { node: field(label, control, hint), control, read: () => control.value || null };
}

/**
 * @param {string} label
 * @param {string[]} names
 * @param {string[]} chosen
 * @returns {Field<string[]>}
 */
export function checksField(label, names, chosen) {
  const boxes = names.map((value) =>
    h("input", { type: "checkbox", value, checked: chosen.includes(value) }),
  );
  const node = h(
    "fieldset",
    { class: "checks" },
    h("legend", null, label),
    boxes.length === 0 && h("p", { class: "hint" }, "There are none yet."),
    boxes.map((box) => h("label", null, box, h("code", null, box.value))),
  );
  return { node, read: () => boxes.filter((box) => box.checked).map((box) => box.value) };
}

/**
 * In seconds.
 * @param {string} label
 * @param {number | null | undefined} seconds
 * @param {Options} [options]
 * @returns {Field<number | null>}
 */
export function durationField(label, seconds, options) {
  const { node, read } = textField(label, { value: seconds ? duration(seconds) : "", ...options });
  const parse = () => {
    const text = read()
      ?.toLowerCase()
      .replace(/(?<=\D)\s+|\s+(?=\D)/g, "");
    if (!text) return null;
    if (!/^(\d{1,9}(min|[smhd]))+$/.test(text)) {
      throw new Error(`“${label}” needs a number and a unit, as in 90 s, 15 min, 2 h or 30 d`);
    }
    const parts = [...text.matchAll(/(\d+)(\D+)/g)];
    return parts.reduce((sum, [, number, unit]) => sum + Number(number) * UNIT_SECONDS[unit], 0);
  };
  return { node, read: parse };
}

/**
 * Shown in the browser's time zone, and read in RFC 3339.
 * @param {string} label
 * @param {string | null} instant
 * @returns {Field<string | null>}
 */
export function timeField(label, instant) {
  const date = new Date(instant ?? NaN);
  const local =
    new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16) ?? "";
  const { node, read } = textField(label, {
    type: "datetime-local",
    max: "9999-12-31T23:59",
    value: local,
  });
  // An instant that was not touched keeps its seconds.
  const parse = () => {
    const typed = read();
    return typed && (typed === local ? instant : new Date(typed).toISOString());
  };
  return { node, read: parse };
}

/**
 * @param {{max_uses?: number | null, rate?: string | null}} present
 * @returns {Field<{max_uses: number | null, rate: string | null}>}
 */
export function budgetFields(present) {
  const uses = textField("Most requests", {
    type: "number",
    min: 1,
    placeholder: "No limit",
    value: present.max_uses,
  });
  const rate = textField("Rate", { placeholder: "No limit, or 60/min", value: present.rate });
  return {
    node: h("div", { class: "pair" }, uses.node, rate.node),
    read: () => ({ max_uses: Number(uses.read()) || null, rate: rate.read() }),
  };
}

export function reasonField() {
  return textField("Reason", {
    placeholder: "Optional, and kept in the audit log",
    spellcheck: "true",
  });
}

/**
 * A form that is sent by Enter or by its button. A failure is a toast.
 * @param {string} label
 * @param {string} action
 * @param {() => unknown} submit
 * @param {(send: HTMLElement) => Child} layout Puts the button among the fields.
 */
export function inlineForm(label, action, submit, layout) {
  const send = button(
    action,
    (event) => {
      event.preventDefault();
      return form.reportValidity() && submit();
    },
    "primary",
  );
  Object.assign(send, { type: "submit" }).dataset.key = `${label}:send`;
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "stack", "aria-label": label, onsubmit: (event) => event.preventDefault() },
    layout(send),
  );
  return form;
}

/**
 * The members that differ, so that an edit leaves the others as they are.
 * @param {Record<string, unknown>} before
 * @param {Record<string, unknown>} after
 */
export function changes(before, after) {
  return Object.fromEntries(
    Object.entries(after).filter(
      ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]),
    ),
  );
}

/**
 * @param {string} page
 * @param {string} name
 */
export function nameLink(page, name) {
  return h("a", { class: "thing", href: href(page, name) }, name);
}

/**
 * @param {string} page
 * @param {string} title
 */
export function backLink(page, title) {
  return h("a", { class: "back", href: href(page) }, `← ${title}`);
}

/**
 * @param {string} page
 * @param {string[]} names
 */
export function nameLinks(page, names) {
  return h(
    "span",
    { class: "chips" },
    names.map((name) => h("a", { class: "chip mono", href: href(page, name) }, name)),
  );
}

/** @param {string[]} rules */
export function ruleList(rules) {
  return h(
    "ul",
    { class: "rules" },
    rules.map((rule) => h("li", null, h("code", { class: "target" }, rule))),
  );
}

/**
 * A list has only the name of a row that was edited outside Locum.
 * @param {"secret" | "scope" | "identity"} kind
 * @param {{id: string, name?: string, damaged?: boolean}[]} rows
 */
export function damageNotices(kind, rows) {
  return rows
    .filter((row) => row.damaged)
    .map(({ id, name = id }) =>
      notice(
        "bad",
        h("strong", null, `The ${kind} ${name} was edited outside Locum, and is not used. `),
        "Restore a backup, or run ",
        h("code", null, shell`locum ${kind} remove ${name}`),
        ".",
      ),
    );
}
