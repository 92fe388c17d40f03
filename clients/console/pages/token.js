// One token: who was given what and why, and what they did with it.

import { get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { eventOpener, outcome } from "../lib/events.js";
import { count } from "../lib/format.js";
import { inTurn, onChange, poll } from "../lib/poll.js";
import { href } from "../lib/router.js";
import { card, chips, empty, exactTime, facts, header, pager, tabs, time } from "../lib/ui.js";
import { mayRevoke, revokeButton, stateBadge } from "./token-tree.js";

/** @typedef {import("../lib/events.js").AuditEvent} AuditEvent */
/** @typedef {import("../lib/router.js").Page} Page */
/** @typedef {import("./token-tree.js").Token} Token */

const POLL_MS = 2000;
const TIMELINE_LENGTH = 100;
const CHILDREN_SHOWN = 20;

/** @type {Record<string, string>} */
const HEADLINES = {
  "token.issued": "Issued",
  "token.renewed": "Renewed",
  "token.revoked": "Revoked",
  "token.denied": "Refused a token",
  "token.granted": "Given more access",
  "approval.requested": "Asked for approval",
  "approval.approved": "Approved",
  "approval.denied": "Denied",
  "approval.used": "Used its approval",
  "approval.returned": "Kept its approval",
  "run.started": "Run started",
  "run.ended": "Run ended",
  "response.masked": "Secret masked in a response",
  "canary.tripped": "Tripped a canary",
};

/**
 * @param {AuditEvent} event
 * @param {string} tokenId The page's own.
 */
function moment(event, tokenId) {
  const [words, tone] = outcome(event);
  const byOther = event.actor && event.actor !== event.token_id;
  const notes = [byOther && `by ${event.actor}`, event.status, event.code].filter(Boolean);
  return h(
    "li",
    { class: tone },
    exactTime(event.time),
    h(
      "div",
      null,
      h(
        "p",
        null,
        h("strong", null, HEADLINES[event.type] ?? words),
        " ",
        h("span", { class: "muted" }, notes.join(" · ")),
        " ",
        event.token_id !== tokenId &&
          h(
            "a",
            {
              class: "chip",
              href: href("tokens", event.token_id),
              "data-key": `child-${event.seq}`,
            },
            event.subject?.trim() || event.token_id,
          ),
      ),
      eventOpener(event),
    ),
  );
}

/** @param {Page} page */
function timelineView({ arg: id, query, signal }) {
  const alone = query.get("show") === "own";
  const cursor = query.get("cursor");
  const place = { show: alone ? "own" : null };
  const filter = alone ? { token_id: id } : { family: id };
  const moments = h("div", { class: "stack" });

  const draw = onChange(({ items, next }) =>
    fill(
      moments,
      items.length > 0
        ? h(
            "ol",
            { class: "timeline" },
            items.map((/** @type {AuditEvent} */ event) => moment(event, id)),
          )
        : empty("No events", "The audit log no longer goes back to this token."),
      pager(
        cursor && href("tokens", id, place),
        next && href("tokens", id, { ...place, cursor: next }),
      ),
    ),
  );

  return {
    element: card(
      null,
      h(
        "div",
        { class: "row spread" },
        h("h2", null, "Timeline"),
        tabs("Whose events", [
          ["With children", href("tokens", id), !alone],
          ["Its own", href("tokens", id, { show: "own" }), alone],
        ]),
      ),
      moments,
    ),
    update: async () =>
      draw(
        await get(
          "/v1/audit",
          { ...filter, order: "desc", cursor, limit: TIMELINE_LENGTH },
          signal,
        ),
      ),
  };
}

/** @param {Token} token */
function grant(token) {
  const won = token.granted.map(({ rule, secret }) => (secret ? `${rule} (${secret})` : rule));
  const scopes = h(
    "span",
    { class: "chips" },
    token.scopes.map((name) => h("a", { class: "chip mono", href: href("scopes", name) }, name)),
  );
  return card(
    "What it was given",
    facts([
      ["Scopes", scopes],
      ["Only", token.allow.length > 0 && chips(token.allow)],
      ["By asking", won.length > 0 && chips(won)],
      ["Reason", token.reason],
      ["Issued", [time(token.created_at), " by ", token.actor]],
      [
        "Parent",
        token.parent_id &&
          h("a", { class: "mono", href: href("tokens", token.parent_id) }, token.parent_id),
      ],
      token.revoked_at
        ? ["Revoked", time(token.revoked_at)]
        : [token.state === "active" ? "Expires" : "Expired", time(token.expires_at)],
      ["Renewal ends", !token.revoked_at && time(token.max_expires_at)],
      ["Calls left", token.uses_left !== null && count(token.uses_left)],
      ["Rate", token.rate],
    ]),
  );
}

/** @param {{items: Token[], next: string | null}} children */
function childrenCard({ items, next }) {
  return (
    items.length > 0 &&
    card(
      "Children",
      h(
        "ul",
        { class: "children" },
        items.map((child) =>
          h(
            "li",
            { class: "row spread" },
            h(
              "a",
              { href: href("tokens", child.id), "data-key": child.id },
              child.subject?.trim() || child.id,
            ),
            stateBadge(child),
          ),
        ),
      ),
      next && h("p", { class: "hint" }, `These are the newest ${CHILDREN_SHOWN}.`),
    )
  );
}

/** @param {Page} page */
export async function renderToken(page) {
  const { me, arg: id, signal } = page;
  const top = h("div");
  const side = h("div", { class: "stack" });
  const timeline = me.role === "agent" ? null : timelineView(page);

  const draw = onChange(({ token, children }) => {
    fill(
      top,
      header(
        [h("bdi", null, token.subject?.trim() || "Token"), " ", stateBadge(token)],
        h("code", null, token.id),
        timeline &&
          h(
            "a",
            { class: "button", href: href("audit", null, { family: id }) },
            "Open in the audit",
          ),
        mayRevoke(token, me) && revokeButton(token, update),
      ),
    );
    fill(side, grant(token), childrenCard(children));
  });

  const update = inTurn(async () => {
    const token = await get(path`/v1/tokens/${id}`, {}, signal);
    const [children] = await Promise.all([
      get("/v1/tokens", { parent_id: id, limit: CHILDREN_SHOWN }, signal),
      timeline?.update(),
    ]);
    draw({ token, children });
  });

  await update();
  fill(
    page.root,
    h("a", { class: "back", href: href("tokens") }, "← Tokens"),
    top,
    poll(signal, POLL_MS, update),
    h("div", { class: timeline ? "dossier" : "" }, side, timeline?.element),
  );
}
