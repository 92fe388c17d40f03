// Tokens under their parents, and revoking them.

import { path, post } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { href } from "../lib/router.js";
import { badge, button, chips, facts, field, table, time, toast } from "../lib/ui.js";

/**
 * One that is `damaged` has only its id and state.
 * @typedef {object} Token
 * @property {string} id
 * @property {"active" | "expired" | "revoked"} state
 * @property {boolean} [damaged]
 * @property {string | null} parent_id
 * @property {string} subject
 * @property {string} actor
 * @property {string | null} reason
 * @property {string[]} scopes
 * @property {string[]} allow
 * @property {{rule: string, secret: string | null}[]} granted
 * @property {number | null} uses_left
 * @property {string | null} rate
 * @property {string} created_at
 * @property {string} expires_at
 * @property {string} max_expires_at
 * @property {string | null} revoked_at
 */

/** @typedef {import("../lib/router.js").Me} Me */
/** @typedef {{token: Token, depth: number, children: number}} Row */

/** @param {Token} token */
export function stateBadge({ state, damaged }) {
  if (damaged) return badge("Damaged", "bad");
  if (state === "active") return badge("Active", "ok");
  return state === "revoked" ? badge("Revoked", "bad") : badge("Expired");
}

/**
 * An expired token is worth revoking for as long as it can be renewed.
 * @param {Token} token
 * @param {Me} me
 */
export function mayRevoke(token, me) {
  return (
    me.role !== "auditor" &&
    token.state !== "revoked" &&
    (token.damaged || Date.parse(token.max_expires_at) > Date.now())
  );
}

/**
 * @param {Token} token
 * @param {() => Promise<unknown>} changed
 */
export function revokeButton(token, changed) {
  const revoke = async () => {
    const reason = h("input", { maxlength: 1024, autocomplete: "off" });
    const revoked = await ask({
      title: "Revoke this token?",
      body: [
        facts([
          ["Subject", token.subject],
          ["Token", h("code", null, token.id)],
          ["Scopes", token.scopes && chips(token.scopes)],
        ]),
        h(
          "p",
          { class: "muted" },
          "It stops working at once, as does every token under it. This cannot be undone.",
        ),
        field("Reason", reason, "Optional. It goes in the audit."),
      ],
      action: "Revoke",
      danger: true,
      submit: () =>
        post(path`/v1/tokens/${token.id}/revoke`, { reason: reason.value.trim() || null }),
    });
    if (!revoked) return;
    toast("Revoked.");
    await changed();
  };
  const element = button("Revoke", revoke, "danger");
  element.dataset.key = `revoke-${token.id}`;
  return element;
}

/**
 * Each token, followed by its descendants. One whose parent is not listed stands as a root.
 * @param {Token[]} tokens
 * @param {Set<string>} folded
 * @returns {Row[]}
 */
function arrange(tokens, folded) {
  const listed = new Set(tokens.map(({ id }) => id));
  const byParent = Map.groupBy(tokens, ({ parent_id }) =>
    parent_id && listed.has(parent_id) ? parent_id : "",
  );

  /** @type {(parent: string, depth: number) => Row[]} */
  const under = (parent, depth) =>
    (byParent.get(parent) ?? []).flatMap((token) => [
      { token, depth, children: byParent.get(token.id)?.length ?? 0 },
      ...(folded.has(token.id) ? [] : under(token.id, depth + 1)),
    ]);
  return under("", 0);
}

/**
 * Returns a function that draws tokens into `parent`. What the user has folded stays folded.
 * @param {HTMLElement} parent
 * @param {Me} me
 * @param {() => Promise<unknown>} changed Called when a token has been revoked.
 */
export function tokenTree(parent, me, changed) {
  /** @type {Set<string>} */
  const folded = new Set();
  /** @type {Token[]} */
  let shown = [];

  /** @param {Token} token */
  const fold = ({ id, subject }) =>
    h(
      "button",
      {
        type: "button",
        class: "fold",
        "aria-expanded": !folded.has(id),
        "aria-label": `Children of ${subject || id}`,
        "data-key": `fold-${id}`,
        onclick: () => {
          if (!folded.delete(id)) folded.add(id);
          draw(shown);
        },
      },
      icon("chevron"),
    );

  /** @param {Row} row */
  const name = ({ token, depth, children }) => {
    const element = h(
      "div",
      { class: depth ? "branch child" : "branch" },
      children ? fold(token) : h("span", { class: "fold" }),
      h(
        "div",
        null,
        h(
          "a",
          { href: href("tokens", token.id), "data-key": token.id },
          token.subject?.trim() || token.id,
        ),
        depth > 0 && h("span", { class: "spoken" }, `, a child at depth ${depth}`),
        h("p", { class: "hint" }, token.reason || h("code", null, token.id)),
        depth === 0 &&
          token.parent_id &&
          h(
            "p",
            { class: "hint" },
            "Child of ",
            h("a", { class: "mono", href: href("tokens", token.parent_id) }, token.parent_id),
          ),
      ),
    );
    element.style.setProperty("--depth", String(depth));
    return element;
  };

  /** @type {Parameters<typeof table<Row>>[1]} */
  const columns = [
    { title: "Subject", class: "wide", cell: name },
    { title: "Scopes", cell: ({ token }) => chips(token.scopes ?? []) },
    { title: "Issued by", class: "name", cell: ({ token }) => token.actor },
    { title: "State", class: "tight", cell: ({ token }) => stateBadge(token) },
    {
      title: "Ends",
      class: "tight muted",
      cell: ({ token }) => !token.damaged && time(token.revoked_at ?? token.expires_at),
    },
  ];
  if (me.role !== "auditor") {
    columns.push({
      title: "",
      class: "tight",
      cell: ({ token }) => mayRevoke(token, me) && revokeButton(token, changed),
    });
  }

  /** @param {Token[]} tokens */
  function draw(tokens) {
    const element = table("Tokens", columns, arrange(tokens, folded));
    element.classList.add("tree");
    shown = tokens;
    fill(parent, element);
  }
  return draw;
}
