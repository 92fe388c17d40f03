// One approval: the exact action, and the means to decide it.

import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { href } from "../lib/router.js";
import { badge, button, card, facts, field, notice, problem, time, toast } from "../lib/ui.js";

/**
 * Only an admin and an approver are sent the members from `query` on.
 * @typedef {object} Approval
 * @property {string} id
 * @property {keyof typeof STATES} state
 * @property {"request" | "rule"} kind
 * @property {string} token_id
 * @property {string | null} subject
 * @property {string} summary
 * @property {string | null} method
 * @property {string | null} url
 * @property {string | null} rule
 * @property {string | null} scope
 * @property {string | null} secret
 * @property {string | null} reason
 * @property {string | null} decided_by
 * @property {string | null} decision_reason
 * @property {string} created_at
 * @property {string} expires_at
 * @property {string | null} decided_at
 * @property {string | null} [query]
 * @property {string[] | null} [headers]
 * @property {string | null} [body]
 * @property {number | null} [body_bytes]
 * @property {"all" | "start" | "none" | "refs" | null} [body_shown]
 */

/** @typedef {import("../lib/router.js").Me} Me */

const STATES = /** @type {const} */ ({
  pending: ["Waiting", "warn"],
  approved: ["Approved", "ok"],
  used: ["Approved and sent", "ok"],
  denied: ["Denied", "bad"],
  expired: ["Expired", "plain"],
  cancelled: ["Cancelled", "plain"],
});

/** @param {Approval} approval */
export function stateBadge({ state }) {
  const [text, tone] = STATES[state];
  return badge(text, tone);
}

/** @param {Approval} approval */
function unreadPart({ body_shown, body_bytes }) {
  const size = bytes(body_bytes ?? 0);
  if (body_shown === "start") {
    return notice(
      "warn",
      `Only the start of this ${size} body is shown. `,
      "An approval covers the rest too: deny what you cannot read.",
    );
  }
  if (body_shown === "none")
    return notice(
      "warn",
      `This ${size} body is compressed, and cannot be shown. Deny what you cannot read.`,
    );
  return (
    body_shown === "refs" &&
    notice("info", "These are the push's ref commands. Its commits are not shown.")
  );
}

/**
 * @param {Approval} approval
 * @param {Me} me
 */
function caption({ headers, body_bytes, secret }, me) {
  if (me.role === "auditor") return "An auditor does not see the query, the headers or the body.";
  if (!headers) return "Its query, headers and body are no longer kept.";
  return [
    body_bytes ? `The body is ${bytes(body_bytes)}.` : "It has no body.",
    secret && [" It goes out with the secret ", h("code", { class: "chip" }, secret), "."],
  ];
}

/**
 * The body is never parsed or laid out afresh, and never scrolls in a box of its own:
 * either could hide some of what is approved.
 * @param {Approval} approval
 * @param {Me} me
 */
function heldRequest(approval, me) {
  const { method, url, query, headers, body } = approval;
  return [
    h(
      "div",
      { class: "wire" },
      h("p", { class: "target" }, h("b", null, method), " ", url, query),
      headers?.length ? h("pre", { class: "wire-headers" }, headers.join("\n")) : null,
      body && h("pre", null, body),
    ),
    unreadPart(approval),
    h("p", { class: "hint" }, caption(approval, me)),
  ];
}

/** @param {Approval} approval */
function proposedRule({ rule, secret }) {
  return [
    h("div", { class: "wire" }, h("p", { class: "target" }, rule)),
    h(
      "p",
      { class: "hint" },
      "If you approve, this token may make every call that matches the rule, ",
      secret ? ["with the secret ", h("code", null, secret)] : "with no secret",
      ", until it ends.",
    ),
  ];
}

/**
 * Not a form, so that Enter in the reason decides nothing.
 * @param {Approval} approval
 * @param {() => Promise<void>} changed
 */
function decision({ id, state, kind }, changed) {
  const mayApprove = state === "pending" || state === "denied";
  const mayDeny = state === "pending" || (state === "approved" && kind === "request");
  if (!mayApprove && !mayDeny) return null;

  const reason = h("input", { maxlength: 400, autocomplete: "off" });
  const failure = h("div");
  /** @param {"approve" | "deny"} verb */
  const decide = (verb) => async (/** @type {MouseEvent} */ click) => {
    // The second half of a double click was meant for whatever stood here before.
    if (click.detail > 1) return;
    try {
      await post(path`/v1/approvals/${id}/${verb}`, { reason: reason.value.trim() || null });
    } catch (error) {
      return fill(failure, problem(error));
    }
    toast(verb === "approve" ? "Approved." : "Denied.");
    await changed();
  };
  const controls = h(
    "div",
    { class: "stack" },
    failure,
    field(
      "Reason",
      reason,
      "Optional. It goes in the audit, and the agent is told the reason for a denial.",
    ),
    h(
      "div",
      { class: "row" },
      mayApprove && button("Approve", decide("approve"), "primary"),
      mayDeny && button("Deny", decide("deny"), "danger"),
    ),
  );

  // Folded away once decided, so that a double click cannot reverse the decision.
  return h(
    "div",
    { class: "decision" },
    state === "pending"
      ? controls
      : h("details", null, h("summary", null, "Change the decision"), controls),
  );
}

/**
 * @param {Approval} approval
 * @param {Me} me
 * @param {() => Promise<void>} changed
 */
export function approvalView(approval, me, changed) {
  const { kind, state, token_id, scope, decided_at } = approval;
  const linked = me.role !== "approver";
  return card(
    null,
    h(
      "div",
      { class: "row spread" },
      h(
        "h2",
        { tabindex: -1 },
        h("bdi", null, approval.subject?.trim() || "An agent"),
        h(
          "span",
          { class: "muted" },
          kind === "rule" ? " asks for more access" : " asks to send this request",
        ),
      ),
      stateBadge(approval),
    ),
    kind === "rule" ? proposedRule(approval) : heldRequest(approval, me),
    facts([
      ["The agent says", approval.reason],
      ["Held by the rule", kind === "request" && approval.rule && h("code", null, approval.rule)],
      ["Scope", scope && (linked ? h("a", { href: href("scopes", scope) }, scope) : scope)],
      [
        "Token",
        h(
          linked ? "a" : "span",
          { class: "mono", href: linked ? href("tokens", token_id) : null },
          token_id,
        ),
      ],
      ["Approval", h("code", null, approval.id)],
      ["Asked", time(approval.created_at)],
      ["Expires", (state === "pending" || state === "denied") && time(approval.expires_at)],
      ["Decided", decided_at && [time(decided_at), " by ", approval.decided_by]],
      ["Because", approval.decision_reason],
    ]),
    me.role !== "auditor" && decision(approval, changed),
  );
}
