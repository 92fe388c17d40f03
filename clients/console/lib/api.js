// The admin API, as docs/openapi.json describes it.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

// Not a cookie, which every other port of this host would be sent too.
const SESSION_ITEM = "locum.session";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if the broker gave no answer.
   * @param {{code?: string, detail?: string, hint?: string}} problem
   */
  constructor(status, problem) {
    super(problem.detail ?? `the broker answered with status ${status}`);
    this.status = status;
    this.code = problem.code ?? "unknown";
    this.hint = problem.hint ?? "";
  }
}

export const session = {
  /** Fires `ended` when the broker no longer knows the session. */
  events: new EventTarget(),
  read: () => sessionStorage.getItem(SESSION_ITEM),
  /** @param {string} key */
  keep: (key) => sessionStorage.setItem(SESSION_ITEM, key),
  forget: () => sessionStorage.removeItem(SESSION_ITEM),
};

/**
 * A template tag that escapes each value as one path segment.
 * @param {TemplateStringsArray} fixed
 * @param {...string} values
 */
export function path(fixed, ...values) {
  return String.raw({ raw: fixed }, ...values.map(encodeURIComponent));
}

/**
 * With its `?`, and without the members that are empty.
 * @param {Query} query
 */
export function queryString(query) {
  const pairs = Object.entries(query)
    .filter(([, value]) => value !== null && value !== undefined && value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/**
 * Throws an ApiError unless the call succeeds.
 * @param {string} method
 * @param {string} route
 * @param {{query?: Query, body?: unknown, signal?: AbortSignal, key?: string}} [options]
 */
export async function raw(method, route, { query = {}, body, signal, key } = {}) {
  const bearer = key ?? session.read();
  const headers = new Headers(bearer ? { Authorization: `Bearer ${bearer}` } : {});
  if (body !== undefined) headers.set("Content-Type", "application/json");

  let response;
  try {
    response = await fetch(`..${route}${queryString(query)}`, {
      method,
      headers,
      signal,
      body: JSON.stringify(body),
      cache: "no-store",
      credentials: "omit",
      redirect: "error",
    });
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, {
      code: "unreachable",
      detail: "the broker does not answer",
      hint: "Check it with `locum status`.",
    });
  }
  if (response.ok) return response;
  if (response.status === 401 && bearer && bearer === session.read()) {
    session.forget();
    session.events.dispatchEvent(new Event("ended"));
  }
  throw new ApiError(response.status, await response.json().catch(() => ({})));
}

/**
 * @param {Parameters<typeof raw>} request
 * @returns {Promise<any>}
 */
export async function call(...request) {
  const text = await (await raw(...request)).text();
  return text ? JSON.parse(text) : null;
}

/** @type {(route: string, query?: Query, signal?: AbortSignal) => Promise<any>} */
export const get = (route, query, signal) => call("GET", route, { query, signal });

/** @type {(route: string, body?: unknown) => Promise<any>} */
export const post = (route, body = {}) => call("POST", route, { body });

/** @type {(route: string, body: unknown) => Promise<any>} */
export const patch = (route, body) => call("PATCH", route, { body });

/** @type {(route: string, query?: Query) => Promise<any>} */
export const remove = (route, query) => call("DELETE", route, { query });

/**
 * The items of every page of a list.
 * @param {string} route
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any[]>}
 */
export async function all(route, query = {}, signal) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(route, { ...query, limit: 1000, cursor }, signal);
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}
