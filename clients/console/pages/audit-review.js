// The access review, as docs/access-review.md describes it.

import { get } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { save } from "../lib/files.js";
import { inlineForm, nameLink, selectField, timeField } from "../lib/form.js";
import { count, fullDate, plural, sentence } from "../lib/format.js";
import { go, href } from "../lib/router.js";
import { badge, button, card, chips, exactTime, notice, problem, table } from "../lib/ui.js";
import { claimsOf } from "./identity-forms.js";
import { ruleGroups } from "./scopes.js";

/** @typedef {Record<string, any>} Row */
/** @typedef {{total: Row, items: Row[], others: Row | null}} Tally */
/** @typedef {Parameters<typeof table<Row>>[1][number]} Column */

const DAY_SECONDS = 86400;
// A longer table would bury the next one.
const ROWS_UNFOLDED = 12;

/** @type {Record<string, string>} */
const UNUSED = {
  grant: "An identity's scope",
  scope: "A scope",
  rule: "A scope's rule",
  token_rule: "A token's rule",
  secret: "A secret",
};

/** @type {(title: string, member: string) => Column} */
const words = (title, member) => ({
  title,
  class: "wide",
  cell: (row) => (Array.isArray(row[member]) ? chips(row[member]) : row[member]),
});

/** @type {(title: string, member: string) => Column} */
const literal = (title, member) => ({ title, class: "wide mono", cell: (row) => row[member] });

/** @type {(title: string, member: string) => Column} */
const number = (title, member) => ({
  title,
  class: "tight number",
  cell: (row) => typeof row[member] === "number" && count(row[member]),
});

/** @type {Column[]} */
const SPAN = [
  { title: "From", class: "tight muted", cell: ({ from }) => from && exactTime(from) },
  {
    title: "Until",
    class: "tight muted",
    cell: ({ until }) => (until ? exactTime(until) : "Ongoing"),
  },
];

/** @type {Record<string, Column[]>} */
const GROUPINGS = {
  groups: [
    words("Actor", "actor"),
    words("Subject", "subject"),
    words("Scopes", "scopes"),
    words("Reason", "reason"),
  ],
  by_actor: [words("Actor", "actor")],
  by_subject: [words("Subject", "subject")],
  by_scope: [words("Scope", "scope")],
  by_reason: [words("Reason", "reason")],
};

/**
 * @param {string} label
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
function listing(label, columns, rows) {
  if (rows.length === 0) return h("p", { class: "muted" }, "None.");
  const used = columns.filter((column) => rows.some(column.cell));
  const element = h("div", null, table(label, used, rows.slice(0, ROWS_UNFOLDED)));
  if (rows.length > ROWS_UNFOLDED) {
    const unfold = button(
      `Show all ${count(rows.length)}`,
      () => {
        fill(element, table(label, used, rows));
        Object.assign(element, { tabIndex: -1 }).focus({ preventScroll: true });
      },
      "quiet",
    );
    element.append(unfold);
  }
  return element;
}

/**
 * @param {string} label
 * @param {Column[]} columns
 * @param {Tally} tally
 */
function tallied(label, columns, { items, others }) {
  const [first, ...rest] = columns;
  /** @type {Column} */
  const named = {
    ...first,
    cell: (row) => (row === others ? h("em", { class: "muted" }, "All others") : first.cell(row)),
  };
  return listing(label, [named, ...rest], others ? [...items, others] : items);
}

/** @param {Row} report */
function figures({ tokens, requests, refusals, unused, rotation }) {
  /** @type {(name: string, value: number, matters?: boolean) => HTMLElement} */
  const figure = (name, value, matters) =>
    h(
      "div",
      { class: matters && value > 0 ? "attention" : null },
      h("dt", null, name),
      h("dd", null, count(value)),
    );
  return h(
    "dl",
    { class: "figures" },
    figure("Tokens issued", tokens.groups.total.issued),
    figure("Calls allowed", requests.total.allowed),
    figure("Calls refused", refusals.requests.total.refused),
    figure("Rights never used", unused.length, true),
    figure("Secrets overdue", rotation.overdue.length, true),
  );
}

/** @param {Row} row */
function rulesThen({ name, version, definition }) {
  const show = () => ask({ title: `${name}, version ${version}`, body: ruleGroups(definition) });
  return h(
    "button",
    { type: "button", class: "button", onclick: show },
    "Rules",
    h("span", { class: "spoken" }, ` of ${name}, version ${version}`),
  );
}

/** @param {Record<string, Tally>} tokens */
function tokenCard(tokens) {
  const grouping = selectField(
    "Group by",
    Object.keys(GROUPINGS).map((key) => [
      key,
      key === "groups" ? "all four" : key.slice("by_".length),
    ]),
  );
  let shown = h("div");
  const draw = () => {
    const key = grouping.control.value;
    const counts = [
      number("Issued", "issued"),
      number("From before", "carried_over"),
      number("Allowed", "allowed"),
      number("Refused", "refused"),
    ];
    const next = tallied("Tokens", [...GROUPINGS[key], ...counts], tokens[key]);
    shown.replaceWith(next);
    shown = next;
  };
  grouping.control.addEventListener("change", draw);
  draw();
  return card(
    null,
    h(
      "div",
      { class: "row spread inline-fields" },
      h("h2", null, "Who was given tokens, and why"),
      grouping.node,
    ),
    shown,
  );
}

/** @param {Row} report */
function rights({ access, scopes, secrets }) {
  return [
    card(
      "Who could obtain what",
      listing(
        "Access",
        [
          {
            title: "Identity",
            class: "wide",
            cell: ({ identity, oidc }) => [
              identity,
              oidc && h("div", { class: "muted" }, [oidc.issuer, ...claimsOf(oidc)].join(", ")),
            ],
          },
          { title: "Role", cell: ({ role }) => badge(role, "info") },
          {
            title: "Scope",
            class: "wide",
            cell: ({ role, scope }) =>
              scope ?? h("span", { class: "muted" }, role === "admin" ? "Every scope" : "None"),
          },
          ...SPAN,
          words("Granted by", "changed_by"),
          words("Reason", "reason"),
          number("Tokens", "tokens"),
          number("Calls", "requests"),
        ],
        access,
      ),
    ),
    card(
      "What each scope allowed",
      listing(
        "Scopes",
        [
          words("Scope", "name"),
          number("Version", "version"),
          { title: "Secret", class: "wide", cell: ({ definition }) => definition.secret },
          ...SPAN,
          words("Changed by", "changed_by"),
          words("Reason", "reason"),
          number("Calls", "requests"),
          { title: "", class: "tight", cell: rulesThen },
        ],
        scopes,
      ),
    ),
    card(
      "Where each secret could go",
      listing(
        "Secrets",
        [
          words("Secret", "name"),
          number("Version", "version"),
          {
            title: "Hosts",
            class: "wide",
            cell: ({ definition }) =>
              chips(definition.hosts.map((/** @type {Row} */ { host }) => host)),
          },
          ...SPAN,
          words("Changed by", "changed_by"),
          number("Calls", "requests"),
        ],
        secrets,
      ),
    ),
  ];
}

/** @param {Row} report */
function activity({ tokens, requests, refusals, approvals }) {
  const who = [words("Actor", "actor"), words("Subject", "subject")];
  const why = [literal("Cause", "code"), number("Refused", "refused")];
  return [
    tokenCard(tokens),
    card(
      "What they did",
      tallied(
        "Calls",
        [
          words("Actor", "actor"),
          words("Scope", "scope"),
          literal("Method", "method"),
          literal("Host", "host"),
          number("Calls", "allowed"),
        ],
        requests,
      ),
    ),
    card(
      "Refused calls",
      tallied("Refused calls", [...who, literal("Host", "host"), ...why], refusals.requests),
    ),
    card(
      "Refused tokens",
      tallied("Refused tokens", [...who, words("Scopes", "scopes"), ...why], refusals.tokens),
    ),
    card(
      "Approvals",
      tallied(
        "Approvals",
        [
          words("Subject", "subject"),
          words("Scope", "scope"),
          literal("Rule", "rule"),
          words("Decided by", "decided_by"),
          number("Approved", "approved"),
          number("Denied", "denied"),
          number("Used", "used"),
        ],
        approvals,
      ),
    ),
  ];
}

/** @param {Row} report */
function findings({ unused, rotation }) {
  return [
    card(
      "Granted, and never used",
      listing(
        "Unused rights",
        [
          { title: "What", class: "tight", cell: ({ kind }) => UNUSED[kind] },
          { title: "Holder", class: "wide", cell: (row) => row.identity ?? row.token_id },
          { title: "Name", class: "wide", cell: (row) => row.scope ?? row.secret },
          literal("Rule", "rule"),
          SPAN[0],
        ],
        unused,
      ),
    ),
    card(
      `Secrets not rotated for ${plural(Math.round(rotation.max_age_seconds / DAY_SECONDS), "day")}`,
      listing(
        "Overdue secrets",
        [
          { title: "Secret", class: "wide", cell: ({ secret }) => nameLink("secrets", secret) },
          { title: "Last rotated", class: "tight muted", cell: (row) => exactTime(row.rotated_at) },
          {
            title: "Days",
            class: "tight number",
            cell: (row) => count(Math.floor(row.age_seconds / DAY_SECONDS)),
          },
        ],
        rotation.overdue,
      ),
      rotation.external.length > 0 &&
        h(
          "p",
          { class: "hint" },
          "Locum cannot tell the age of values kept elsewhere: ",
          chips(rotation.external),
        ),
    ),
  ];
}

/** @param {Row} report */
function sections(report) {
  return [
    ...report.gaps.map((/** @type {Row} */ { detail }) =>
      notice("warn", h("strong", null, "This review is incomplete. "), sentence(detail)),
    ),
    figures(report),
    ...rights(report),
    ...findings(report),
    ...activity(report),
  ];
}

/**
 * A long period takes a while, so the form is shown first.
 * @param {import("../lib/router.js").Page} page
 */
export async function reviewView({ query, signal }) {
  const since = timeField("Since", query.get("since"));
  const until = timeField("Until", query.get("until"));
  const review = () => go(href("audit", "review", { since: since.read(), until: until.read() }));
  const summary = h(
    "div",
    { class: "row spread" },
    h("p", { class: "muted" }, "Reading the events of the period…"),
  );
  const body = h("div", { class: "page", "aria-busy": true });

  /** @param {Row} report */
  const show = (report) => {
    const name = `locum-review-${report.until.slice(0, 10)}.json`;
    fill(
      summary,
      h("p", { class: "muted" }, `From ${fullDate(report.since)} until ${fullDate(report.until)}.`),
      button("Save as JSON", () => save(name, [JSON.stringify(report, null, 2), "\n"])),
    );
    fill(body, sections(report));
  };
  get("/v1/audit/report", { since: query.get("since"), until: query.get("until") }, signal)
    .then(show)
    .catch((error) => fill(summary, problem(error)))
    .finally(() => (body.ariaBusy = null));

  const form = inlineForm("Period", "Review", review, (send) =>
    h("div", { class: "toolbar" }, since.node, until.node, send),
  );
  return [card(null, h("div", { class: "period" }, form, summary)), body];
}
