// One call to the admin API.

import { spawnSync } from "node:child_process";
import http from "node:http";
import https from "node:https";

import {
  ConfigurationError,
  InvalidRequestError,
  LocumError,
  UnavailableError,
  codeOf,
  fromAnswer,
  messageOf,
} from "./errors.js";
import { LocalDaemon } from "./target.js";

/** @import { RemoteBroker } from "./target.js" */

/**
 * @typedef {object} CallOptions
 * @property {number} [timeoutMs]
 * @property {boolean} [start] whether a local daemon that is stopped is started
 * @property {AbortSignal} [signal]
 * @property {unknown} [parentId] the token on whose behalf it is made, if the path names none
 */

const ANSWER_MAX_BYTES = 256 << 20;
const MAX_CALLS = 32; // at once; the broker takes 256 connections from all of its callers

// Prints the index and status of each call that is answered. It is text so that a bundler keeps it.
// Its input has the keys, which must not be among a process's arguments.
const POST_PROGRAM = `
const fs = require("fs");
const { calls, body } = JSON.parse(fs.readFileSync(0, "utf8"));
const post = ({ index, options }) => new Promise((done) => {
  require(options.protocol === "https:" ? "https" : "http")
    .request({ ...options, method: "POST", agent: false }, (response) => {
      fs.writeSync(1, index + " " + response.statusCode + ",");
      response.on("error", done).resume();
    })
    .setHeader("Content-Type", "application/json")
    .on("error", done).on("close", done).end(body);
});
const work = async () => { while (calls.length) await post(calls.pop()); };
for (let i = 0; i < ${MAX_CALLS}; i++) work();`;

/**
 * An id may have come from an agent, and must not lead to another route.
 * @param {string} collection
 * @param {string} id
 */
export function itemPath(collection, id, action = "") {
  if (!/^\w+$/.test(id)) {
    const detail = `that is not an id of one of the ${collection}`;
    throw new InvalidRequestError("invalid_request", detail);
  }
  return `/v1/${collection}/${id}${action}`;
}

/** @param {Record<string, unknown>} members */
function queryOf(members) {
  const pairs = Object.entries(members)
    .filter(([, value]) => value !== undefined && value !== null)
    .map(([name, value]) => [name, value instanceof Date ? value.toISOString() : String(value)])
    .map((pair) => pair.map(encodeURIComponent).join("="));
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/**
 * @param {https.RequestOptions} options
 * @param {string} [body]
 * @returns {Promise<{ status: number, text: string }>}
 */
function exchange(options, body) {
  return new Promise((resolve, reject) => {
    const request = (options.protocol === "https:" ? https : http).request(options, (response) => {
      /** @type {Buffer[]} */
      const chunks = [];
      let size = 0;
      response.on("error", reject);
      response.on("data", (chunk) => {
        size += chunk.length;
        if (size > ANSWER_MAX_BYTES) request.destroy(new Error("the answer is too large"));
        else chunks.push(chunk);
      });
      response.on("end", () => {
        resolve({ status: response.statusCode ?? 0, text: Buffer.concat(chunks).toString() });
      });
    });
    request.on("error", reject);
    request.on("timeout", () => request.destroy(new Error("timed out")));
    if (body) request.setHeader("Content-Type", "application/json");
    request.end(body);
  });
}

/** @param {string} text */
function parseObject(text) {
  try {
    const value = JSON.parse(text);
    return value && typeof value === "object" && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Each call has a connection of its own, so none is sent twice, or through an agent's proxy. */
export class Transport {
  #target;
  #calls = 0;
  /** @type {(() => void)[]} */
  #queue = [];
  /**
   * By token id. They outlast the OIDC token, and are kept from whatever sees a lease.
   * @type {Map<unknown, string>}
   */
  #renewalKeys = new Map();

  /**
   * @param {LocalDaemon | RemoteBroker} target
   * @param {number} timeoutMs
   */
  constructor(target, timeoutMs) {
    this.#target = target;
    this.timeoutMs = timeoutMs;
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {Record<string, unknown>} [members]
   * @param {CallOptions} [options]
   * @returns {Promise<any>}
   */
  async call(method, path, members = {}, options = {}) {
    if (!/^\/[!-~]*$/.test(path)) {
      throw new InvalidRequestError("invalid_request", "the path must be like /v1/status, encoded");
    }
    const send = () => this.#send(method, path, members, options);
    // A call that waits for events must not hold up a renewal.
    const { status, text } = await (members.wait ? send() : this.#inTurn(send));
    const answer = status === 204 ? {} : parseObject(text);
    if (status < 200 || status > 299 || !answer) throw fromAnswer(status, answer);
    if (answer.renewal_key) this.#renewalKeys.set(answer.id, answer.renewal_key);
    delete answer.renewal_key;
    return answer;
  }

  /** @param {string} tokenId */
  forget(tokenId) {
    this.#renewalKeys.delete(tokenId);
  }

  /**
   * @param {string} path
   * @param {unknown} [parentId]
   */
  #route(path, parentId) {
    const id = /^\/v1\/(?:tokens|runs)\/(\w+)/.exec(path)?.[1] ?? parentId;
    return this.#target.route(path, this.#renewalKeys.get(id));
  }

  /**
   * For a process that is ending, whose event loop will not turn again. Gives the status of each
   * call that was answered, by its index.
   * @param {{ transport: Transport, path: string }[]} posts
   * @param {Record<string, unknown>} members
   * @param {number} timeout
   * @returns {Map<number, number>}
   */
  static postAllSync(posts, members, timeout) {
    const calls = posts.flatMap(({ transport, path }, index) => {
      try {
        return [{ index, ...transport.#route(path) }];
      } catch {
        return [];
      }
    });
    if (calls.length === 0) return new Map();
    const input = JSON.stringify({ calls, body: JSON.stringify(members) });
    const env = { ...process.env, NODE_OPTIONS: "", ELECTRON_RUN_AS_NODE: "1" };
    const { stdout } = spawnSync(process.execPath, ["-e", POST_PROGRAM], { input, env, timeout });
    for (const call of calls) call.release?.();
    const answers = [...String(stdout).matchAll(/(\d+) (\d+),/g)];
    return new Map(answers.map(([, index, status]) => [Number(index), Number(status)]));
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {Record<string, unknown>} members
   * @param {CallOptions} options
   * @returns {ReturnType<typeof exchange>}
   */
  async #send(method, path, members, options) {
    const { timeoutMs: timeout = this.timeoutMs, start = true, signal } = options;
    const target = this.#target;
    const hasBody = method !== "GET" && method !== "DELETE";
    const body = hasBody ? JSON.stringify(members) : undefined;
    const query = hasBody ? "" : queryOf(members);
    let route;
    try {
      route = this.#route(path + query, options.parentId);
      return await exchange({ ...route.options, method, timeout, signal, agent: false }, body);
    } catch (error) {
      signal?.throwIfAborted();
      if (target instanceof LocalDaemon && ["ENOENT", "ECONNREFUSED"].includes(codeOf(error))) {
        if (!start) {
          const detail = "the daemon is not running";
          throw new UnavailableError("not_running", detail, "Run 'locum serve'.");
        }
        await target.start();
        return await this.#send(method, path, members, { ...options, start: false });
      }
      throw error instanceof LocumError ? error : this.#explain(error);
    } finally {
      route?.release?.();
    }
  }

  /**
   * @template T
   * @param {() => Promise<T>} send
   */
  async #inTurn(send) {
    if (++this.#calls > MAX_CALLS) await new Promise((go) => this.#queue.push(() => go(null)));
    try {
      return await send();
    } finally {
      this.#calls--;
      this.#queue.shift()?.();
    }
  }

  /** @param {unknown} error */
  #explain(error) {
    const { name, hint } = this.#target;
    if (/CERT|UNABLE_TO_VERIFY/.test(codeOf(error))) {
      return new ConfigurationError(
        "broker_untrusted",
        `cannot verify ${name}: ${messageOf(error)}`,
        "Set LOCUM_CA_FILE, or caFile, to the CA of the broker's certificate.",
      );
    }
    const detail = `cannot reach ${name}: ${messageOf(error)}`;
    return new UnavailableError("broker_unreachable", detail, hint);
  }
}
