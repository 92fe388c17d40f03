// The fields for a secret's value. It is sent once, and no route gives it back.

import { h } from "../lib/dom.js";
import { fileField } from "../lib/files.js";
import { textField } from "../lib/form.js";

/** @typedef {{name?: string, env?: string[]}} Part */
/** @typedef {{kind?: string, parts?: Part[], mint?: Record<string, any>}} Shape A secret, or a preset. */
/** @typedef {import("../lib/form.js").Field<unknown>} ValueField Its `read` may give a promise. */

/**
 * Whether the value comes from a login, which the command line carries out.
 * @param {Shape} shape
 */
export function needsLogin({ kind, mint }) {
  return kind === "oauth" && ["authorization_code", "device_code"].includes(mint?.grant);
}

/**
 * @param {string} label
 * @param {import("../lib/form.js").Options} [options]
 */
function hiddenField(label, options) {
  const { node, control } = textField(label, { type: "password", required: true, ...options });
  return { node, read: () => control.value };
}

/**
 * @param {[name: string, field: import("../lib/form.js").Field<string>][]} parts
 * @returns {ValueField}
 */
function together(parts) {
  return {
    node: h(
      "div",
      { class: "stack" },
      parts.map(([, { node }]) => node),
    ),
    read: () =>
      Object.fromEntries(
        parts.map(([name, { read }]) => [name, read()]).filter(([, value]) => value),
      ),
  };
}

/**
 * @param {string} label
 * @param {Part} [part]
 */
function partField(label, part) {
  return hiddenField(label, {
    hint: part?.env?.length ? `What you would put in ${part.env[0]}.` : undefined,
  });
}

/**
 * @param {Shape} shape
 * @returns {ValueField}
 */
export function valueField({ kind, parts = [], mint }) {
  switch (kind) {
    case "aws":
      return together([
        ["access_key_id", hiddenField("Access key ID")],
        ["secret_access_key", hiddenField("Secret access key")],
        [
          "session_token",
          hiddenField("Session token", { required: false, hint: "Only for temporary keys." }),
        ],
      ]);
    case "google":
      return fileField("Key file", {
        required: true,
        hint: "The service account's JSON file, as downloaded.",
      });
    case "github-app":
      return fileField("Key file", { required: true, hint: "The App's .pem file, as downloaded." });
    case "oauth":
      return hiddenField(mint?.grant === "refresh_token" ? "Refresh token" : "Client secret", {
        hint: 'If it has both: {"client_secret": "…", "refresh_token": "…"}',
      });
    default:
      if (parts.length < 2) return partField("Value", parts[0]);
      return together(
        parts.map((part) => [part.name ?? "", partField(`Value of ${part.name}`, part)]),
      );
  }
}
