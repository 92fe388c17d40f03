// Which broker to use, by the rules of the command line (docs/cli.md, "Which broker").

import { execFile } from "node:child_process";
import { closeSync, openSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { urlToHttpOptions } from "node:url";

import { ConfigurationError, UnavailableError, codeOf } from "./errors.js";

/** @import { RequestOptions } from "node:https" */
/** @import * as Api from "./types.js" */

/**
 * How to reach a broker, until `release` is called. The options can be written as JSON.
 * @typedef {{ options: RequestOptions, release?: () => void }} Route
 */

const OPTIONS = ["url", "key", "oidcTokenFile", "caFile", "timeoutSeconds", "catchSignals"];
const SOCKET_PATH_MAX_BYTES = 107;

/**
 * @param {string} detail
 * @param {string} hint
 */
function refusal(detail, hint) {
  return new ConfigurationError("invalid_configuration", detail, hint);
}

/** @param {string} variable */
function absolute(variable) {
  const value = process.env[variable];
  return value?.startsWith("/") ? value : undefined;
}

function runFolder() {
  const runtime = absolute("XDG_RUNTIME_DIR");
  if (process.env.LOCUM_HOME) return resolve(process.env.LOCUM_HOME, "run");
  if (runtime) return join(runtime, "locum");
  return join(absolute("XDG_STATE_HOME") ?? join(homedir(), ".local/state"), "locum/run");
}

/** The user's own daemon, on its Unix socket. */
export class LocalDaemon {
  #folder = runFolder();
  #socket = join(this.#folder, "admin.sock");
  // A copy, so that the daemon that is started is this one.
  #env = { ...process.env, LOCUM_HOME: process.env.LOCUM_HOME && resolve(this.#folder, "..") };
  name = `the daemon at ${this.#socket}`;
  hint = "See 'locum status'.";

  /**
   * @param {string} path
   * @returns {Route}
   */
  route(path) {
    // Its folder may be under /tmp, where another user could get there first. Node cannot ask a
    // socket for its peer, so this goes by the owners.
    if ([this.#folder, this.#socket].some((file) => statSync(file).uid !== process.geteuid?.())) {
      throw refusal(
        `another user listens on ${this.#socket}`,
        "Run this as that user, or set LOCUM_HOME to a folder of your own.",
      );
    }
    if (Buffer.byteLength(this.#socket) <= SOCKET_PATH_MAX_BYTES) {
      return { options: { socketPath: this.#socket, path } };
    }
    const folder = openSync(this.#folder, "r");
    const socketPath = `/proc/${process.pid}/fd/${folder}/admin.sock`;
    return { options: { socketPath, path }, release: () => closeSync(folder) };
  }

  /**
   * Any command that needs the daemon starts it. This one changes nothing else.
   * @returns {Promise<void>}
   */
  start() {
    return new Promise((started, failed) => {
      execFile("locum", ["ca", "export"], { env: this.#env }, (error, _output, complaint) => {
        if (codeOf(error) === "ENOENT") {
          const detail = "the daemon is not running, and 'locum' is not on PATH to start it";
          const hint = "Run 'locum serve', or set LOCUM_URL and LOCUM_KEY_FILE.";
          failed(new UnavailableError("not_running", detail, hint));
        } else if (error) {
          failed(new UnavailableError("not_running", complaint.trim() || error.message));
        } else {
          started();
        }
      });
    });
  }
}

/** @param {string} text */
function parseUrl(text) {
  // No message quotes the URL, which may hold a password.
  if (!/^https?:\/\/[!-~]+$/i.test(text) || /[@?#]/.test(text) || !URL.canParse(text)) {
    throw refusal("the URL is not that of a broker", "Write it as https://HOST[:PORT].");
  }
  const url = new URL(text);
  if (url.protocol === "http:" && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname)) {
    throw refusal(
      "the broker's URL is plain http, which would expose the key",
      "Use https://. Only a loopback address may go without TLS.",
    );
  }
  return url;
}

/** @param {string} path */
function readCa(path) {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw refusal(
      `cannot use the CA file ${path}: ${codeOf(error)}`,
      "Name a PEM file with the CA of the broker's certificate.",
    );
  }
}

/** @param {string} path */
function readText(path) {
  const bytes = readFileSync(path);
  return bytes.toString(bytes[0] === 0xff ? "utf16le" : "utf8").trim();
}

/** Read for each call, since a kubelet replaces it. If it goes, the last token stays. */
class OidcTokenFile {
  #path;
  #token = "";

  /** @param {string} path */
  constructor(path) {
    const hint = "Name a file with the JWT alone: three parts with dots between.";
    this.#path = resolve(path);
    try {
      this.#load();
    } catch (error) {
      // Without the path, as it may be the token itself.
      throw refusal(`cannot read the OIDC token's file: ${codeOf(error)}`, hint);
    }
    if (!this.#token) throw refusal("the OIDC token's file does not hold one", hint);
  }

  #load() {
    const text = readText(this.#path);
    if (/^[\w-]+\.[\w-]+\.[\w-]+$/.test(text)) this.#token = text;
  }

  read() {
    try {
      if (statSync(this.#path).isFile()) this.#load(); // a pipe can be read only once
    } catch {
      // The broker will say so if the last token has expired.
    }
    return this.#token;
  }
}

/** A broker on TCP, with an identity's key or a workload's OIDC token. */
export class RemoteBroker {
  #options;
  #prefix;
  #key;
  hint = "Check the URL, and that the broker is running.";

  /**
   * @param {string} text
   * @param {string | OidcTokenFile} key
   * @param {string} [caFile]
   */
  constructor(text, key, caFile) {
    const url = parseUrl(text);
    const { protocol, hostname, port } = urlToHttpOptions(url);
    if (!(key instanceof OidcTokenFile) && !/^[\w.~+-]+$/.test(key.trim())) {
      throw refusal("that is not a key", "Use the line that 'locum identity add' printed.");
    }
    const ca = caFile && protocol === "https:" ? readCa(caFile) : undefined;
    this.#key = key;
    // NODE_TLS_REJECT_UNAUTHORIZED must not expose the key.
    this.#options = { protocol, hostname, port, ca, rejectUnauthorized: true };
    this.#prefix = url.pathname.replace(/\/$/, "");
    this.name = `the broker at ${text}`;
  }

  /**
   * @param {string} path
   * @param {string} [renewalKey]
   * @returns {Route}
   */
  route(path, renewalKey) {
    const own = this.#key;
    const key = renewalKey ?? (own instanceof OidcTokenFile ? own.read() : own.trim());
    const headers = { Authorization: `Bearer ${key}` };
    return { options: { ...this.#options, headers, path: this.#prefix + path } };
  }
}

/** @param {string} path */
function readKey(path) {
  try {
    return readText(path);
  } catch (error) {
    // Without the path, as the variable may have been given the key itself.
    throw refusal(
      `cannot read the file that LOCUM_KEY_FILE names: ${codeOf(error)}`,
      "It names a file with the one line that 'locum identity add' printed.",
    );
  }
}

/** @param {Api.Options} options */
export function findTarget(options) {
  const { LOCUM_URL, LOCUM_KEY_FILE, LOCUM_OIDC_TOKEN_FILE, LOCUM_CA_FILE } = process.env;
  // With a misspelt option or half of a pair ignored, it would run as the local admin.
  if (Object.keys(options).some((name) => !OPTIONS.includes(name))) {
    throw refusal("there is an unknown option", `The options are ${OPTIONS.join(", ")}.`);
  }
  const caFile = options.caFile ?? (options.url === undefined ? LOCUM_CA_FILE : undefined);
  if (options.oidcTokenFile !== undefined) {
    const url = options.url ?? LOCUM_URL;
    if (!url || options.key !== undefined) {
      throw refusal("oidcTokenFile needs a URL, and no key", "Give url, or set LOCUM_URL.");
    }
    return new RemoteBroker(url, new OidcTokenFile(options.oidcTokenFile), caFile);
  }
  if (options.url !== undefined || options.key !== undefined) {
    if (!options.url || !options.key) {
      throw refusal("url and key go together", "Give both, or neither.");
    }
    return new RemoteBroker(options.url, options.key, caFile);
  }
  if (LOCUM_KEY_FILE && LOCUM_OIDC_TOKEN_FILE) {
    throw refusal("both LOCUM_KEY_FILE and LOCUM_OIDC_TOKEN_FILE are set", "Unset one.");
  }
  if (LOCUM_URL && LOCUM_OIDC_TOKEN_FILE) {
    return new RemoteBroker(LOCUM_URL, new OidcTokenFile(LOCUM_OIDC_TOKEN_FILE), caFile);
  }
  if (LOCUM_URL && LOCUM_KEY_FILE) {
    return new RemoteBroker(LOCUM_URL, readKey(LOCUM_KEY_FILE), caFile);
  }
  if (LOCUM_URL || LOCUM_KEY_FILE || LOCUM_OIDC_TOKEN_FILE) {
    throw refusal(
      "only one of LOCUM_URL and LOCUM_KEY_FILE (or LOCUM_OIDC_TOKEN_FILE) is set",
      "Set both to use another broker, or neither for the local daemon.",
    );
  }
  return new LocalDaemon();
}
