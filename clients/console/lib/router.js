// Addresses are `#/NAME/ARG?QUERY`, so the broker serves one document and sees none of them.

import { queryString } from "./api.js";

/**
 * @typedef {object} Me
 * @property {string} name
 * @property {"admin" | "auditor" | "approver" | "agent"} role
 * @property {string[]} scopes
 */

/**
 * What a page's `render` is given.
 * @typedef {object} Page
 * @property {HTMLElement} root
 * @property {Me} me
 * @property {string} arg Empty if the address has none.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the page is left.
 * @property {() => Promise<void>} reload Does nothing once the page is left.
 */

/**
 * @param {string} name
 * @param {string | null} [arg]
 * @param {import("./api.js").Query} [query]
 */
export function href(name, arg, query = {}) {
  return `#/${name}${arg ? `/${encodeURIComponent(arg)}` : ""}${queryString(query)}`;
}

/** @param {string} address */
export function go(address) {
  if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function currentRoute() {
  const [, name = "", arg = "", query = ""] =
    /^#\/([^/?]*)\/?([^?]*)(.*)$/.exec(location.hash) ?? [];
  return { name, arg: decode(arg), query: new URLSearchParams(query) };
}
