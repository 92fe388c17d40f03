// The calls that an orchestrator makes. types.d.ts describes them.

import { ConflictError, InvalidRequestError, messageOf, warn } from "./errors.js";
import { Lease } from "./lease.js";
import { findTarget } from "./target.js";
import { Transport, itemPath } from "./transport.js";

/** @import * as Api from "./types.js" */

const PAGE = 500;
const TAIL_WAIT_SECONDS = 25;

/**
 * Spells options as the API does. A misspelt one is passed on, for the broker to refuse by name.
 * @param {object} options
 * @returns {Record<string, unknown>}
 */
function membersOf(options) {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => [
      name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
      value,
    ]),
  );
}

/**
 * For a lease whose work has failed: that error comes first.
 * @param {Api.Lease} lease
 */
function closeOrWarn(lease) {
  return lease.close().catch((error) => warn(messageOf(error)));
}

/** @implements {Api.Locum} */
export class Locum {
  #transport;
  #catchSignals;

  /** @param {Api.Options} [options] */
  constructor(options = {}) {
    this.#transport = new Transport(findTarget(options), (options.timeoutSeconds ?? 60) * 1000);
    this.#catchSignals = options.catchSignals ?? true;
  }

  /** @type {Api.Locum["withLease"]} */
  async withLease(options, block) {
    const lease = await this.lease(options);
    let result;
    try {
      result = await block(lease);
    } catch (error) {
      await closeOrWarn(lease);
      throw error;
    }
    await lease.close();
    return result;
  }

  /** @type {Api.Locum["lease"]} */
  async lease({ caAt, stubsAt, ...request }) {
    if (request.allow?.length === 0) {
      const detail = "an empty 'allow' would allow all that the scopes do";
      throw new InvalidRequestError("invalid_request", detail, "Give a rule, or leave it out.");
    }
    const lease = new Lease(this.#transport, this.#catchSignals, caAt, stubsAt);
    try {
      await lease.issue(membersOf(request));
    } catch (error) {
      await closeOrWarn(lease);
      throw error;
    }
    return lease;
  }

  /** @type {Api.Locum["token"]} */
  async token(id) {
    return this.request("GET", itemPath("tokens", id));
  }

  /** @type {Api.Locum["tokens"]} */
  tokens(filters = {}) {
    return this.#items("/v1/tokens", membersOf(filters));
  }

  /** @type {Api.Locum["revoke"]} */
  async revoke(id, options) {
    return this.request("POST", itemPath("tokens", id, "/revoke"), { ...options });
  }

  /** @type {Api.Locum["approvals"]} */
  approvals(filters = {}) {
    return this.#items("/v1/approvals", membersOf(filters));
  }

  /** @type {Api.Locum["approval"]} */
  async approval(id) {
    return this.request("GET", itemPath("approvals", id));
  }

  /** @type {Api.Locum["approve"]} */
  async approve(id, options) {
    return this.request("POST", itemPath("approvals", id, "/approve"), { ...options });
  }

  /** @type {Api.Locum["deny"]} */
  async deny(id, options) {
    return this.request("POST", itemPath("approvals", id, "/deny"), { ...options });
  }

  /** @type {Api.Locum["audit"]} */
  audit({ order = "asc", afterSeq, follow, signal, ...filters } = {}) {
    const query = { ...membersOf(filters), cursor: afterSeq };
    if (!follow) return this.#items("/v1/audit", { ...query, order }, signal);
    if (order !== "asc") {
      throw new InvalidRequestError("invalid_request", "follow gives the oldest events first");
    }
    return this.#follow({ ...query, cursor: afterSeq ?? 0, limit: PAGE }, signal);
  }

  /** @type {Api.Locum["request"]} */
  request(method, path, members) {
    return this.#transport.call(method, path, members);
  }

  /**
   * @param {string} path
   * @param {Record<string, unknown>} query
   * @param {AbortSignal} [signal]
   * @returns {AsyncGenerator<any, void>}
   */
  async *#items(path, query, signal) {
    let { cursor } = query;
    do {
      const members = { ...query, cursor, limit: PAGE };
      const page = await this.#transport.call("GET", path, members, { signal });
      yield* page.items;
      cursor = page.next;
    } while (cursor !== null);
  }

  /**
   * @param {Record<string, unknown>} query
   * @param {AbortSignal} [signal]
   * @returns {AsyncGenerator<Api.AuditEvent, void>}
   */
  async *#follow(query, signal) {
    const timeoutMs = this.#transport.timeoutMs + TAIL_WAIT_SECONDS * 1000;
    let page = await this.#transport.call("GET", "/v1/audit/tail", query, { signal });
    while (!page.rewound) {
      yield* page.items;
      const members = { ...query, cursor: page.next, wait: TAIL_WAIT_SECONDS };
      // Starting the daemon here would undo every `locum stop`.
      const options = { signal, timeoutMs, start: false };
      page = await this.#transport.call("GET", "/v1/audit/tail", members, options);
    }
    throw new ConflictError("audit_rewound", "a restore took the audit log back", "Start again.");
  }
}
