// Audit events, as docs/audit.md describes them, put into words.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { bytes, clock, count } from "./format.js";
import { href } from "./router.js";
import { badge, code, exactTime, facts, table } from "./ui.js";

/** @typedef {{seq: number, time: string, type: string} & Record<string, any>} AuditEvent */
/** @typedef {import("./ui.js").Tone} Tone */

/** @type {[RegExp, Tone][]} */
const TONES = [
  [/denied|failed|tripped|broken/, "bad"],
  [/revoked|removed|requested|masked|restored/, "warn"],
  [/approved|granted/, "ok"],
];

/**
 * @param {AuditEvent} event
 * @returns {[string, Tone]}
 */
export function outcome(event) {
  if (event.type !== "request")
    return [event.type, TONES.find(([words]) => words.test(event.type))?.[1] ?? "info"];
  if (event.decision === "deny") return ["Refused", "bad"];
  if (event.outcome === "complete") return ["Allowed", "ok"];
  return [`Allowed, ${event.outcome === "refused" ? "not sent" : event.outcome}`, "warn"];
}

/** @param {AuditEvent} event */
export function verdict(event) {
  return badge(...outcome(event));
}

/** @param {AuditEvent} event */
function target(event) {
  const usualPort = event.scheme === "http" ? 80 : 443;
  const port = event.port && event.port !== usualPort ? `:${event.port}` : "";
  return h(
    "span",
    { class: "target" },
    h("b", null, event.method),
    " ",
    event.scheme === "http" && "http://",
    event.host ?? "(not understood)",
    port,
    h("span", { class: "muted" }, event.path),
  );
}

/**
 * What happened, in a line.
 * @param {AuditEvent} event
 */
export function describe(event) {
  if ("host" in event && "method" in event) return target(event);
  if (event.type === "token.renewed" && event.after?.expires_at) {
    return h("span", { class: "muted" }, `until ${clock(event.after.expires_at)}`);
  }
  const thing =
    event.summary ??
    event.command?.join?.(" ") ??
    event.after?.name ??
    event.before?.name ??
    event.scopes?.join(", ") ??
    event.scope ??
    event.secret ??
    event.holder;
  const why = event.reason ?? event.code ?? event.problem;
  return h(
    "span",
    null,
    thing && h("bdi", { class: "mono" }, thing),
    " ",
    why && h("bdi", { class: "muted" }, thing && "· ", why),
  );
}

/**
 * Opens the whole record.
 * @param {AuditEvent} event
 */
export function showEvent(event) {
  const request = event.type === "request";
  return ask({
    title: `Event ${count(event.seq)}`,
    body: [
      h("div", { class: "row" }, verdict(event), describe(event)),
      facts([
        ["Time", event.time],
        ["Actor", event.actor],
        ["Subject", event.subject],
        [
          "Token",
          event.token_id &&
            h("a", { class: "mono", href: href("tokens", event.token_id) }, event.token_id),
        ],
        [
          "Approval",
          event.approval_id &&
            h(
              "a",
              {
                class: "mono",
                href: href("approvals", event.approval_id, { token_id: event.token_id }),
              },
              event.approval_id,
            ),
        ],
        ["Reason", event.reason],
        ["Scope", event.scope],
        ["Rule", event.rule && h("code", null, event.rule)],
        ["Secret", event.secret],
        ["Content", event.content && h("code", null, event.content)],
        ["Answer", [event.status, event.code].filter(Boolean).join(" ")],
        [
          "Transfer",
          request && `${bytes(event.bytes_up ?? 0)} up, ${bytes(event.bytes_down ?? 0)} down`,
        ],
        ["Took", Number.isInteger(event.duration_ms) && `${count(event.duration_ms)} ms`],
      ]),
      h(
        "details",
        null,
        h("summary", null, "The record as JSON"),
        code(JSON.stringify(event, null, 2)),
      ),
    ],
  });
}

/**
 * The event's line, which opens its record.
 * @param {AuditEvent} event
 */
export function eventOpener(event) {
  const line = describe(event);
  return h(
    "button",
    {
      type: "button",
      class: "opener",
      "data-key": `event-${event.seq}`,
      onclick: () => showEvent(event),
    },
    line.textContent?.trim() ? line : h("span", { class: "muted" }, "Details"),
  );
}

/**
 * A subject is only a claim, and must not pass for whoever issued, approved or revoked.
 * @param {AuditEvent} event
 */
function who({ seq, type, subject, actor, token_id: id }) {
  const name = subject?.trim() || id;
  if (!name) return actor;
  return [
    id ? h("a", { href: href("tokens", id), "data-key": `who-${seq}` }, name) : name,
    type !== "request" && actor && actor !== id && h("p", { class: "hint" }, `by ${actor}`),
  ];
}

/**
 * @param {AuditEvent[]} events
 * @param {string} [label]
 */
export function eventTable(events, label = "Events") {
  const element = table(
    label,
    [
      { title: "Time", class: "tight muted", cell: (event) => exactTime(event.time) },
      { title: "Event", class: "tight", cell: verdict },
      { title: "What", class: "wide", cell: eventOpener },
      { title: "Who", class: "name", cell: who },
      { title: "Answer", class: "tight mono muted", cell: (event) => event.code ?? event.status },
    ],
    events,
  );
  element.classList.add("events");
  return element;
}
