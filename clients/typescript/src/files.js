// The files that a lease gives its agent.

import { chmodSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { LocumError } from "./errors.js";

/** @import * as Api from "./types.js" */

const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/pki/tls/cert.pem",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** @param {string} [path] */
function readIfAny(path) {
  try {
    return path && statSync(path).isFile() ? readFileSync(path, "utf8") : "";
  } catch {
    return "";
  }
}

/**
 * The CA variables replace a client's roots, and a tunnelled host shows its real certificate. So
 * this has the system's roots too, and those that the variables name now.
 * @param {string} locumRoot
 * @param {string[]} caVariables
 */
export function caBundle(locumRoot, caVariables) {
  const earlier = caVariables.map((name) => process.env[name]);
  const paths = new Set([SYSTEM_BUNDLES.find(existsSync), ...earlier]);
  const text = [...[...paths].map(readIfAny), locumRoot].join("\n").replaceAll("\r", "");
  // Certificates alone: a PEM file may also hold a private key.
  return [...new Set(text.match(CERTIFICATE)), ""].join("\n");
}

/**
 * @param {string} path
 * @param {string} text
 * @param {number} mode
 */
export function write(path, text, mode) {
  writeFileSync(path, text);
  chmodSync(path, mode);
}

/**
 * @param {string} folder
 * @param {Api.StubFile[]} files
 */
export function writeStubs(folder, files) {
  mkdirSync(folder, 0o700);
  for (const file of files) {
    if (file.path.split("/").some((name) => ["", ".", ".."].includes(name))) {
      throw new LocumError("invalid_answer", "the broker's answer has a malformed stub file");
    }
    const path = join(folder, file.path);
    mkdirSync(dirname(path), { recursive: true });
    write(path, file.content, 0o600);
  }
}

/**
 * Docker's format has no quoting, so it cannot hold a line break.
 * @param {string} path
 * @param {Record<string, string>} variables
 */
export function writeEnvFile(path, variables) {
  const lines = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
  if (lines.some((line) => /[\r\n]/.test(line))) {
    throw new LocumError("invalid_answer", "the broker's answer has a variable with a line break");
  }
  write(path, [...lines, ""].join("\n"), 0o600);
}
