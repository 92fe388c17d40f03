// The state of the hash chain, and the means to prove it whole.

import { call, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { fileField, save } from "../lib/files.js";
import { inlineForm } from "../lib/form.js";
import { count, duration, plural, sentence, shell } from "../lib/format.js";
import { badge, button, card, copyable, exactTime, facts, notice, problem } from "../lib/ui.js";
import { exporter } from "./audit-export.js";

/**
 * @typedef {{
 *   first_seq: number, last_seq: number, head: string, key_id: string, public_key: string, head_intact: boolean,
 *   oldest_time: string | null, pruned_until: string | null, retention_seconds: number | null
 * }} Chain
 */

/**
 * @typedef {{
 *   ok: boolean, events: number, first_bad_seq: number | null, problem: string, next: string | null
 * }} Verdict
 */

const EVENTS_PER_STEP = 100_000;

/**
 * It speaks of the head alone: only a verification reads the events.
 * @param {Chain} chain
 */
export function chainBadge({ head_intact: intact, last_seq: last }) {
  return intact
    ? badge(`Head signed at event ${count(last)}`, "info")
    : badge("The chain's head is broken", "bad");
}

/** @param {string | null} text */
function parseCheckpoint(text) {
  try {
    return text === null ? undefined : JSON.parse(text);
  } catch {
    throw new Error(
      "that file is not a checkpoint: choose one that was saved here, or by locum audit checkpoint",
    );
  }
}

/**
 * @param {Chain} chain
 * @param {AbortSignal} signal
 */
function verification(chain, signal) {
  const file = fileField("Checkpoint", {
    hint: "Optional. It also catches a log that was cut or rewritten.",
  });
  const status = h("div", { role: "status" });
  const verify = async () => {
    const checkpoint = parseCheckpoint(await file.read());
    const counter = h("span", { "aria-live": "off" });
    fill(status, notice("plain", "Reading every event… ", counter));
    /** @type {Verdict | undefined} */
    let verdict;
    do {
      /** @type {object} */
      const body = { checkpoint, limit: EVENTS_PER_STEP, cursor: verdict?.next };
      verdict = /** @type {Verdict} */ (await call("POST", "/v1/audit/verify", { body, signal }));
      fill(counter, `${count(verdict.events)} of ${count(chain.last_seq - chain.first_seq + 1)}`);
    } while (verdict.next);
    if (verdict.ok) {
      return notice(
        "ok",
        h("strong", null, "The log is whole. "),
        `${plural(verdict.events, "event")} match their hashes and signatures${checkpoint ? ", and the checkpoint" : ""}.`,
      );
    }
    const place = verdict.first_bad_seq ? ` at event ${count(verdict.first_bad_seq)}` : "";
    return notice("bad", h("strong", null, `The proof fails${place}. `), sentence(verdict.problem));
  };
  const submit = async () => fill(status, await verify().catch(problem));
  return inlineForm("Verify the log", "Verify", submit, (send) => [
    file.node,
    h("div", { class: "row" }, send),
    status,
  ]);
}

async function saveCheckpoint() {
  const checkpoint = await get("/v1/audit/checkpoint");
  save(`locum-checkpoint-${checkpoint.seq}.json`, [JSON.stringify(checkpoint), "\n"]);
}

/** @param {import("../lib/router.js").Page} page */
export async function chainView({ signal }) {
  /** @type {Chain} */
  const chain = await get("/v1/audit/chain", {}, signal);
  const { jsonl, status } = exporter({}, signal);
  return [
    h(
      "div",
      { class: "halves" },
      card(
        "The chain",
        facts([
          ["State", chainBadge(chain)],
          ["Events", `${count(chain.first_seq)} to ${count(chain.last_seq)}`],
          ["Oldest", chain.oldest_time && exactTime(chain.oldest_time)],
          ["Pruned up to", chain.pruned_until && exactTime(chain.pruned_until)],
          ["Retention", chain.retention_seconds ? duration(chain.retention_seconds) : "No limit"],
          ["Head", h("code", null, chain.head)],
          ["Key id", h("code", null, chain.key_id)],
        ]),
      ),
      card(
        "Verify it here",
        h(
          "p",
          { class: "muted" },
          "The broker checks every event, and names the first that was edited, dropped or moved.",
        ),
        verification(chain, signal),
      ),
    ),
    card(
      "Prove it elsewhere",
      h(
        "p",
        { class: "muted" },
        "An export can be checked with the public key alone. Keep that key and a checkpoint away from this machine.",
      ),
      h("div", { class: "row" }, jsonl, button("Save a checkpoint", saveCheckpoint)),
      status,
      copyable(shell`locum audit verify FILE --key ${chain.public_key}`),
    ),
  ];
}
