// The list of tokens.

import { get, post } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { plural, shell } from "../lib/format.js";
import { inTurn, onChange, poll } from "../lib/poll.js";
import { go, href } from "../lib/router.js";
import { button, card, empty, facts, field, header, pager, tabs, toast } from "../lib/ui.js";
import { tokenTree } from "./token-tree.js";
import { renderToken } from "./token.js";

/** @typedef {import("../lib/router.js").Page} Page */
/** @typedef {{state: string, subject: string | null, scope: string | null}} Filter */

const POLL_MS = 3000;
const PAGE_LENGTH = 200;
const STATES = ["Active", "Expired", "Revoked", "All"];

/** @param {Filter} filter */
function filterForm(filter) {
  /** @type {(name: string, value: string | null) => HTMLInputElement} */
  const input = (name, value) =>
    h("input", {
      type: "search",
      value,
      placeholder: name,
      "aria-label": name,
      "data-key": name,
      autocapitalize: "none",
    });
  const subject = input("Subject", filter.subject);
  const scope = input("Scope", filter.scope);

  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    go(href("tokens", null, { ...filter, subject: subject.value, scope: scope.value.trim() }));
  };
  return h(
    "form",
    { class: "token-filter", role: "search", onsubmit },
    subject,
    scope,
    h("button", { class: "button", "data-key": "filter" }, "Filter"),
  );
}

/**
 * @param {Filter} filter
 * @param {Page} page
 */
function revokeManyButton({ subject, scope }, { me, reload }) {
  const everything = !subject && !scope;
  const which = everything ? "all tokens" : "all that match";
  return button(
    `Revoke ${which}`,
    async () => {
      const reason = h("input", { maxlength: 1024, autocomplete: "off", required: true });
      const selection = everything
        ? { all: true }
        : { subject: subject || undefined, scope: scope || undefined };
      const revoked = await ask({
        title: `Revoke ${which}?`,
        body: [
          !everything &&
            facts([
              ["Subject", subject],
              ["Scope", scope],
            ]),
          h(
            "p",
            { class: "muted" },
            everything
              ? `Every token${me.role === "agent" ? " of yours" : ""}`
              : "Every such token, and every token under one,",
            " stops working at once, whether or not it is on this page. This cannot be undone.",
          ),
          field("Reason", reason, "It goes in the audit."),
        ],
        action: `Revoke ${which}`,
        danger: true,
        submit: async () => {
          const answer = await post("/v1/revoke", { ...selection, reason: reason.value });
          toast(`Revoked ${plural(answer.revoked, "token")}.`);
        },
      });
      if (revoked) await reload();
    },
    "danger",
  );
}

/**
 * @param {Filter} filter
 * @param {import("../lib/router.js").Me} me
 */
function nothing({ state, subject, scope }, me) {
  if (subject || scope) {
    return empty("No token matches", [
      "A subject or a scope must match exactly. ",
      h("a", { href: href("tokens", null, { state }) }, "Clear the filter"),
      ".",
    ]);
  }
  return empty(
    state === "all" ? "No tokens yet" : `No ${state} tokens`,
    "A token lets one agent use some scopes for a short time. Each run gets its own.",
    me.role === "auditor"
      ? undefined
      : shell`locum run --scope ${me.scopes[0] ?? "SCOPE"} -- my-agent`,
  );
}

/** @param {Page} page */
export async function render(page) {
  if (page.arg) return renderToken(page);

  const { me, query, signal } = page;
  const filter = {
    state: query.get("state") ?? "active",
    subject: query.get("subject"),
    scope: query.get("scope"),
  };
  const cursor = query.get("cursor");
  const list = h("div");
  const paging = h("div");
  const revokeMany = revokeManyButton(filter, page);
  const drawTree = tokenTree(list, me, () => update());

  const draw = onChange(({ items, next }) => {
    if (items.length > 0) drawTree(items);
    else fill(list, nothing(filter, me));
    fill(
      paging,
      (cursor || next) &&
        pager(
          cursor && href("tokens", null, filter),
          next && href("tokens", null, { ...filter, cursor: next }),
        ),
    );
    revokeMany.hidden = items.length === 0 || filter.state !== "active";
  });

  const update = inTurn(async () => {
    draw(await get("/v1/tokens", { ...filter, cursor, limit: PAGE_LENGTH }, signal));
  });

  await update();
  fill(
    page.root,
    header(
      "Tokens",
      [
        me.role === "agent" ? "The tokens that you issued." : "What each agent holds.",
        " A child can do no more than its parent.",
      ],
      me.role !== "auditor" && revokeMany,
    ),
    poll(signal, POLL_MS, update),
    h(
      "div",
      { class: "row spread" },
      tabs(
        "State",
        STATES.map((title) => {
          const state = title.toLowerCase();
          return [title, href("tokens", null, { ...filter, state }), state === filter.state];
        }),
      ),
      filterForm(filter),
    ),
    card(null, list),
    paging,
  );
}
