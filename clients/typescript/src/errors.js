// What can go wrong, by what a caller would do about it.

/** @import * as Api from "./types.js" */

/** @implements {Api.LocumError} */
export class LocumError extends Error {
  name = "LocumError";

  /**
   * @param {string} code
   * @param {string} detail
   * @param {string} [hint]
   * @param {number} [status]
   * @param {string} [requestId]
   */
  constructor(code, detail, hint = "", status, requestId) {
    super(hint ? `${detail.replace(/\.$/, "")}. ${hint}` : detail);
    this.code = code;
    this.detail = detail;
    this.hint = hint;
    this.status = status;
    this.requestId = requestId;
  }
}

export class ConfigurationError extends LocumError {
  name = "ConfigurationError";
}
export class UnavailableError extends LocumError {
  name = "UnavailableError";
}
export class InvalidRequestError extends LocumError {
  name = "InvalidRequestError";
}
export class UnauthenticatedError extends LocumError {
  name = "UnauthenticatedError";
}
export class ForbiddenError extends LocumError {
  name = "ForbiddenError";
}
export class NotFoundError extends LocumError {
  name = "NotFoundError";
}
export class ConflictError extends LocumError {
  name = "ConflictError";
}

/** @type {Record<number, typeof LocumError>} */
const BY_STATUS = {
  401: UnauthenticatedError,
  403: ForbiddenError,
  404: NotFoundError,
  408: UnavailableError,
  409: ConflictError,
  429: UnavailableError,
};

/**
 * A message may quote what an agent chose, and a stack trace ends up on a terminal.
 * @param {string} text
 */
function inert(text) {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
}

/** @param {number} status of a failure */
export function kindOf(status) {
  return BY_STATUS[status] ?? (status >= 500 ? UnavailableError : InvalidRequestError);
}

/**
 * The error for an answer that is not a broker's success.
 * @param {number} status
 * @param {Record<string, unknown>} [problem]
 */
export function fromAnswer(status, { code, detail, hint, request_id: id } = {}) {
  if (typeof code !== "string" || typeof detail !== "string" || typeof hint !== "string") {
    return new UnavailableError(
      "broker_unreachable",
      `the answer, with status ${status}, is not a Locum broker's`,
      "Check that the URL is the api_url that 'locum status' shows there.",
      status,
    );
  }
  const Kind = kindOf(status);
  const requestId = typeof id === "string" ? id : undefined;
  return new Kind(code, inert(detail), inert(hint), status, requestId);
}

/**
 * The code of one of Node's own errors, as in "ENOENT".
 * @param {unknown} error
 */
export function codeOf(error) {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message || codeOf(error) : String(error);
}

/** @param {string} message */
export function warn(message) {
  process.emitWarning(message, "LocumWarning");
}
