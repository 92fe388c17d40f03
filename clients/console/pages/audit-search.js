// The search of the audit log. Its filters stand in the address, so a search can be passed on.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { eventTable } from "../lib/events.js";
import { inlineForm, selectField, textField, timeField } from "../lib/form.js";
import { go, href } from "../lib/router.js";
import { card, empty, pager, problem } from "../lib/ui.js";
import { chainBadge } from "./audit-chain.js";
import { exporter } from "./audit-export.js";

/** @typedef {Record<string, string | null>} Filters */

const PAGE_LENGTH = 50;
const COMMON_TYPES = [
  "request",
  "token.*",
  "token.issued",
  "token.denied",
  "token.revoked",
  "approval.*",
  "run.*",
  "secret.*",
  "scope.*",
  "identity.*",
  "session.*",
  "canary.tripped",
  "response.masked",
];
const MAIN_FILTERS = { type: "Type", decision: "Decision", subject: "Subject", host: "Host" };
const MORE_FILTERS = {
  since: "Since",
  until: "Until",
  actor: "Actor",
  scope: "Scope",
  secret: "Secret",
  token_id: "Token",
  family: "Token with its children",
};

/**
 * @param {string} name
 * @param {string} label
 * @param {string | null} value
 * @returns {import("../lib/form.js").Field<string | null>}
 */
function filterField(name, label, value) {
  const options = { value: value ?? "", "data-key": name };
  if (name === "since" || name === "until") return timeField(label, value);
  if (name === "decision")
    return selectField(
      label,
      [
        ["", "Any"],
        ["allow", "Allowed"],
        ["deny", "Refused"],
      ],
      options,
    );
  return textField(label, {
    ...options,
    placeholder: "Any",
    list: name === "type" ? "event-types" : null,
  });
}

/**
 * @param {Filters} filters
 * @param {HTMLElement[]} actions
 */
function searchForm(filters, actions) {
  const [main, more] = [MAIN_FILTERS, MORE_FILTERS].map((labels) =>
    Object.entries(labels).map(([name, label]) => ({
      name,
      ...filterField(name, label, filters[name]),
    })),
  );
  const search = () =>
    go(
      href(
        "audit",
        null,
        Object.fromEntries([...main, ...more].map(({ name, read }) => [name, read()])),
      ),
    );
  return inlineForm("Search the audit", "Search", search, (send) => [
    h(
      "div",
      { class: "criteria" },
      main.map(({ node }) => node),
    ),
    h(
      "datalist",
      { id: "event-types" },
      COMMON_TYPES.map((value) => h("option", { value })),
    ),
    h(
      "details",
      { open: more.some(({ name }) => filters[name]) },
      h("summary", null, "Time, actor, scope, secret and token"),
      h(
        "div",
        { class: "criteria" },
        more.map(({ node }) => node),
      ),
    ),
    h(
      "div",
      { class: "row spread" },
      h(
        "div",
        { class: "row" },
        send,
        Object.values(filters).some(Boolean) &&
          h("a", { class: "button", href: href("audit") }, "Clear"),
      ),
      h("div", { class: "row" }, actions),
    ),
  ]);
}

/**
 * @param {Filters} filters
 * @param {import("../lib/router.js").Page} page
 */
async function results(filters, { query, signal }) {
  const cursor = query.get("cursor");
  const { items, next } = await get(
    "/v1/audit",
    { ...filters, order: "desc", limit: PAGE_LENGTH, cursor },
    signal,
  );
  return [
    items.length > 0
      ? eventTable(items)
      : empty("No event matches", "Each filter must match exactly, and all of them at once."),
    (cursor || next) &&
      pager(
        cursor && href("audit", null, filters),
        next && href("audit", null, { ...filters, cursor: next }),
      ),
  ];
}

/** @param {import("../lib/router.js").Page} page */
export async function searchView(page) {
  const names = Object.keys({ ...MAIN_FILTERS, ...MORE_FILTERS });
  const filters = Object.fromEntries(names.map((name) => [name, page.query.get(name)]));
  // A refused filter leaves the form in place, to be corrected.
  const [found, chain] = await Promise.all([
    results(filters, page).catch(problem),
    get("/v1/audit/chain", {}, page.signal),
  ]);
  const { jsonl, csv, status } = exporter(filters, page.signal);
  return [
    card(null, searchForm(filters, [jsonl, csv]), status),
    card(
      null,
      h(
        "div",
        { class: "row spread" },
        h("h2", null, "Events"),
        h("a", { href: href("audit", "chain") }, chainBadge(chain)),
      ),
      found,
    ),
  ];
}
