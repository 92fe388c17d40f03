// A token that is renewed until it is closed.

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { atEnd } from "./ending.js";
import { LocumError, UnavailableError, kindOf, messageOf, warn } from "./errors.js";
import { caBundle, write, writeEnvFile, writeStubs } from "./files.js";
import { Transport, itemPath } from "./transport.js";

/** @import * as Api from "./types.js" */

// All that an agent inherits. Anything else could be a credential, or a way round the proxy.
const INHERITED = "HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR TZ USER".split(" ");
const RENEWALS_PER_TTL = 3; // so that two thirds of its time are left for trying again
const TICK_MS = 250;
const CALL_MS = 20_000;
const REVOKE_PATIENCE_MS = 5_000;
const ENDED = { reason: "its lease ended" };

/** @param {Api.Token} token */
function periodOf(token) {
  return (token.ttl_seconds * 1000) / RENEWALS_PER_TTL;
}

/** @param {number} ms */
function sleepSync(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** @implements {Api.Lease} */
export class Lease {
  /** @type {Set<Lease>} */
  static #open = new Set();

  #transport;
  #catchSignals;
  #folder = mkdtempSync(resolve(tmpdir(), "locum-lease-"));
  #caAt;
  #stubsAt;
  #ended = new AbortController();
  /** @type {Api.IssuedToken | undefined} */
  #token;
  /** @type {Promise<void> | undefined} */
  #closing;

  caFile = join(this.#folder, "ca.pem");
  stubs = join(this.#folder, "stubs");
  signal = this.#ended.signal;

  /**
   * @param {Transport} transport
   * @param {boolean} catchSignals
   * @param {string} [caAt]
   * @param {string} [stubsAt]
   */
  constructor(transport, catchSignals, caAt, stubsAt) {
    this.#transport = transport;
    this.#caAt = caAt ?? this.caFile;
    this.#stubsAt = stubsAt ?? this.stubs;
    this.#catchSignals = catchSignals;
    Lease.#open.add(this);
    Lease.#watchForEnd();
  }

  /** @param {Record<string, unknown>} request */
  async issue(request) {
    const environment = { ca_file: this.#caAt, stubs_at: this.#stubsAt };
    const options = { parentId: request.parent_id };
    const { certificate } = await this.#transport.call("GET", "/v1/ca", {}, options);
    const members = { ...request, environment };
    this.#token = await this.#transport.call("POST", "/v1/tokens", members, options);

    const { variables } = this;
    const caVariables = Object.keys(variables).filter((name) => variables[name] === this.#caAt);
    write(this.caFile, caBundle(certificate, caVariables), 0o644);
    writeStubs(this.stubs, this.token.files);
    writeEnvFile(join(this.#folder, "env"), variables);
    void this.#keepAlive();
  }

  // Getters, so that logging a lease shows none of its strings.

  get token() {
    return /** @type {Api.IssuedToken} */ (this.#token);
  }

  get id() {
    return this.token.id;
  }

  get variables() {
    return this.token.environment;
  }

  get env() {
    const inherited = Object.entries(process.env).filter(([name]) => INHERITED.includes(name));
    return /** @type {Record<string, string>} */ ({
      ...Object.fromEntries(inherited),
      ...this.variables,
    });
  }

  get dockerArgs() {
    const args = ["--env-file", join(this.#folder, "env")];
    args.push("--volume", `${this.caFile}:${this.#caAt}:ro`);
    if (this.token.files.length > 0) args.push("--volume", `${this.stubs}:${this.#stubsAt}`);
    return args;
  }

  /** @type {Api.Lease["run"]} */
  async run(program, args = [], { cwd, env } = {}) {
    const { signal } = this;
    signal.throwIfAborted();
    return new Promise((ended, failed) => {
      spawn(program, args, { cwd, env: { ...this.env, ...env }, signal, stdio: "inherit" })
        .on("error", (error) => failed(signal.aborted ? signal.reason : error))
        .on("exit", (status, name) => ended(name ? 128 + constants.signals[name] : Number(status)));
    });
  }

  close() {
    this.#closing ??= this.#revoke().finally(() => {
      this.#forget();
      Lease.#watchForEnd();
    });
    return this.#closing;
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }

  /**
   * Never starts a daemon: whoever stopped it meant to.
   * @param {string} action
   * @param {Record<string, unknown>} members
   * @param {AbortSignal} [signal]
   */
  async #post(action, members, signal) {
    const options = { timeoutMs: CALL_MS, start: false, signal };
    const path = itemPath("tokens", this.id, action);
    const token = await this.#transport.call("POST", path, members, options);
    if (action === "/revoke") this.#transport.forget(this.id);
    return token;
  }

  /**
   * Watches both clocks, since the steady one stands still while a machine sleeps.
   * @param {number} ms
   */
  async #wait(ms) {
    const [steadyEnd, wallEnd] = [performance.now() + ms, Date.now() + ms];
    while (!this.signal.aborted && performance.now() < steadyEnd && Date.now() < wallEnd) {
      await sleep(Math.min(ms, TICK_MS), undefined, { ref: false });
    }
    return !this.signal.aborted;
  }

  async #keepAlive() {
    let periodMs = periodOf(this.token);
    let failing = false;
    while (await this.#wait(failing ? Math.min(periodMs, 1000) : periodMs)) {
      try {
        // A scope's ceiling may have been lowered since.
        periodMs = periodOf(await this.#post("/renew", {}, this.signal));
        failing = false;
      } catch (error) {
        if (this.signal.aborted) return;
        // After a sleep, a child's renewal may come just before its parent's.
        const isEarly = error instanceof LocumError && error.code === "parent_expired";
        if (!(error instanceof UnavailableError) && !isEarly) {
          warn(`token ${this.id} can no longer be renewed: ${messageOf(error)}`);
          this.#ended.abort(error);
        } else if (!failing) {
          warn(`cannot renew token ${this.id}, and will keep trying: ${messageOf(error)}`);
        }
        failing = true;
      }
    }
  }

  async #revoke() {
    const deadline = performance.now() + REVOKE_PATIENCE_MS;
    this.#ended.abort();
    while (this.#token) {
      try {
        await this.#post("/revoke", ENDED);
        return;
      } catch (error) {
        if (!(error instanceof LocumError)) throw error;
        if (!(error instanceof UnavailableError) || performance.now() > deadline) {
          const Kind = /** @type {typeof LocumError} */ (error.constructor);
          const detail = `cannot revoke token ${this.id}: ${error.detail}`;
          throw new Kind(error.code, detail, this.#remedy(), error.status, error.requestId);
        }
      }
      await sleep(TICK_MS);
    }
  }

  #remedy() {
    return `It will expire, or end it now with 'locum token revoke ${this.id}'.`;
  }

  #forget() {
    try {
      rmSync(this.#folder, { recursive: true, force: true });
    } catch (error) {
      warn(`cannot remove ${this.#folder}: ${messageOf(error)}`);
    }
    Lease.#open.delete(this);
  }

  static #watchForEnd() {
    const open = [...Lease.#open];
    const onSignals = open.some((lease) => lease.#catchSignals);
    atEnd(open.length > 0 ? Lease.#closeAllSync : undefined, onSignals);
  }

  /** All together, so that a crowd of leases ends before a supervisor's SIGKILL comes. */
  static #closeAllSync() {
    const open = [...Lease.#open];
    const deadline = performance.now() + REVOKE_PATIENCE_MS;
    for (const lease of open) lease.#ended.abort();
    let left = open.filter((lease) => lease.#token);
    while (left.length > 0) {
      const posts = left.map((lease) => ({
        transport: lease.#transport,
        path: itemPath("tokens", lease.id, "/revoke"),
      }));
      const statuses = Transport.postAllSync(posts, ENDED, CALL_MS);
      const isLate = performance.now() > deadline;
      left = left.filter((lease, index) => {
        const status = statuses.get(index);
        if (status === 200) return false;
        if (!isLate && (!status || kindOf(status) === UnavailableError)) return true;
        // A warning would wait for the event loop.
        console.error(`locum: cannot revoke token ${lease.id}. ${lease.#remedy()}`);
        return false;
      });
      if (left.length > 0) sleepSync(TICK_MS);
    }
    for (const lease of open) lease.#forget();
  }
}
