/** Locum for orchestrators: give an agent a short-lived token in place of real credentials. */

/// <reference lib="esnext.disposable" />

export interface Options {
  /** With `key`. Without both: LOCUM_URL and LOCUM_KEY_FILE, else the local daemon. */
  url?: string;
  /** An identity's key. */
  key?: string;
  /** In place of `key`: a file with a CI job's or a pod's OIDC token. */
  oidcTokenFile?: string;
  /** The CA of the broker's own certificate. */
  caFile?: string;
  /** How long a call waits for the broker: 60 unless given. */
  timeoutSeconds?: number;
  /** Unless false, a signal that would have ended the process first revokes the open leases. */
  catchSignals?: boolean;
}

export interface LeaseOptions {
  /** May be left out with `parentId`. */
  scopes?: readonly string[];
  /** Who the token is for. */
  subject?: string;
  reason?: string;
  /** How long the token outlives its last renewal. */
  ttlSeconds?: number;
  uses?: number;
  /** As in "60/min". */
  rate?: string;
  /** Rules that narrow the scopes. */
  allow?: readonly string[];
  /** Makes it a child of that token. */
  parentId?: string;
  /** Where the agent will find the CA bundle, if not at `caFile`. */
  caAt?: string;
  /** Where the agent will find the stub files, if not at `stubs`. */
  stubsAt?: string;
}

export interface TokenFilters {
  state?: Token["state"] | "all";
  subject?: string;
  scope?: string;
  parentId?: string;
}

export interface ApprovalFilters {
  /** "pending" unless given. */
  state?: Approval["state"] | "all";
  tokenId?: string;
}

export interface AuditFilters {
  type?: string;
  tokenId?: string;
  /** That token and its descendants. */
  family?: string;
  actor?: string;
  subject?: string;
  scope?: string;
  secret?: string;
  host?: string;
  decision?: "allow" | "deny";
  since?: Date | string;
  until?: Date | string;
  order?: "asc" | "desc";
  /** Resumes after the event with that `seq`, in the same order. */
  afterSeq?: number;
  /** Goes on to wait for new events, and never ends. */
  follow?: boolean;
  /** Ends the search, by throwing the signal's reason. */
  signal?: AbortSignal;
}

export interface Reason {
  reason?: string;
}

/** A broker. Its lists fetch their pages as they are needed. */
export class Locum {
  constructor(options?: Options);

  /** Issues a token, renews it while `block` runs, and revokes it however that ends. */
  withLease<T>(options: LeaseOptions, block: (lease: Lease) => T | PromiseLike<T>): Promise<T>;
  /** The same for `await using`, or for a caller who will `close` it. */
  lease(options: LeaseOptions): Promise<Lease>;

  token(id: string): Promise<Token>;
  /** Newest first. */
  tokens(filters?: TokenFilters): AsyncGenerator<Token, void>;
  /** Ends the token and its descendants. Their open streams are cut when this resolves. */
  revoke(id: string, options?: Reason): Promise<Token>;

  /** Oldest first, without their queries, headers and bodies. */
  approvals(filters?: ApprovalFilters): AsyncGenerator<Approval, void>;
  /** With the exact request. */
  approval(id: string): Promise<Approval>;
  approve(id: string, options?: Reason): Promise<Approval>;
  /** The agent is told the reason. */
  deny(id: string, options?: Reason): Promise<Approval>;

  /** The events that match every filter. */
  audit(filters?: AuditFilters): AsyncGenerator<AuditEvent, void>;

  /** Any JSON route of the admin API. `members` are the body, or a GET's or DELETE's query. */
  request<T = unknown>(method: string, path: string, members?: Record<string, unknown>): Promise<T>;
}

export interface RunOptions {
  cwd?: string;
  /** Added to the lease's `env`. */
  env?: Record<string, string>;
}

/** A token that is renewed until it is closed. */
export interface Lease {
  /** The token's id, for the audit and for `parentId`. */
  readonly id: string;
  /** The broker's answer, with the token's strings. */
  readonly token: IssuedToken;
  /** Those of `locum token issue --format`. */
  readonly variables: Record<string, string>;
  /** A child process's whole environment: `variables`, with PATH, HOME and the like. */
  readonly env: Record<string, string>;
  /** Arguments for `docker run` or `podman run`. They hold no token. */
  readonly dockerArgs: string[];
  /** The CA bundle, on this machine. */
  readonly caFile: string;
  /** The folder of stub files, on this machine. It may be empty. */
  readonly stubs: string;
  /** Aborts when the lease is closed, or with a LocumError when it can no longer be renewed. */
  readonly signal: AbortSignal;

  /**
   * Runs a program with `env`, on this process's streams, and gives its exit status: 128 plus the
   * number, if a signal ended it. If `signal` aborts, it sends SIGTERM and throws the reason.
   */
  run(program: string, args?: readonly string[], options?: RunOptions): Promise<number>;
  /** Revokes the token and removes the files. Safe to repeat. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export class LocumError extends Error {
  constructor(code: string, detail: string, hint?: string, status?: number, requestId?: string);
  /** Stable, as in "scope_denied". */
  readonly code: string;
  /** The cause. */
  readonly detail: string;
  /** The next step. It may be empty. */
  readonly hint: string;
  /** Undefined unless the broker answered. */
  readonly status: number | undefined;
  readonly requestId: string | undefined;
}

/** The settings name no broker that can safely be used. */
export class ConfigurationError extends LocumError {
  readonly name: "ConfigurationError";
}
/** No answer, or a 408, 429 or 5xx. Trying again later may help. */
export class UnavailableError extends LocumError {
  readonly name: "UnavailableError";
}
/** An argument was refused. */
export class InvalidRequestError extends LocumError {
  readonly name: "InvalidRequestError";
}
/** The key is unknown, disabled or expired. */
export class UnauthenticatedError extends LocumError {
  readonly name: "UnauthenticatedError";
}
/** The role, the identity's scopes or a scope's ceiling does not allow it. */
export class ForbiddenError extends LocumError {
  readonly name: "ForbiddenError";
}
/** There is no such scope, token or approval. */
export class NotFoundError extends LocumError {
  readonly name: "NotFoundError";
}
/** It is too late: the token has ended, or the approval can no longer be decided. */
export class ConflictError extends LocumError {
  readonly name: "ConflictError";
}

// The admin API's objects, as docs/openapi.json describes them. Times are RFC 3339 text.

export interface Token {
  id: string;
  state: "active" | "expired" | "revoked";
  parent_id: string | null;
  /** Only if a workload asked for it. */
  job_id?: string;
  subject: string;
  actor: string;
  reason: string | null;
  scopes: string[];
  allow: string[];
  granted: { rule: string; secret: string | null }[];
  ttl_seconds: number;
  uses: number | null;
  uses_left: number | null;
  rate: string | null;
  budgets: Record<string, string | number | null>[];
  created_at: string;
  expires_at: string;
  max_expires_at: string;
  revoked_at: string | null;
}

export interface StubFile {
  secret: string;
  path: string;
  content: string;
  env: Record<string, string>;
  keep: string[];
}

/** A token with its strings, which the broker gives only once. */
export interface IssuedToken extends Token {
  token: string;
  env: Record<string, string>;
  placeholders: Record<string, Record<string, string>>;
  hosts: string[];
  git_rewrites: { from: string; to: string }[];
  base_urls: Record<string, string>;
  files: StubFile[];
  defaults: { env: string[]; value: string }[];
  proxy_url: string;
  environment: Record<string, string>;
}

/** Lists leave out its optional members. */
export interface Approval {
  id: string;
  state: "pending" | "approved" | "denied" | "used" | "expired" | "cancelled";
  kind: "request" | "rule";
  token_id: string;
  subject: string | null;
  summary: string;
  method: string | null;
  url: string | null;
  rule: string | null;
  scope: string | null;
  secret: string | null;
  reason: string | null;
  request_id: string | null;
  decided_by: string | null;
  decision_reason: string | null;
  created_at: string;
  expires_at: string;
  decided_at: string | null;
  query?: string | null;
  headers?: string[] | null;
  body?: string | null;
  body_bytes?: number | null;
  body_shown?: "all" | "start" | "none" | "refs" | null;
}

/** docs/audit.md lists the other members, by type. */
export interface AuditEvent {
  seq: number;
  time: string;
  type: string;
  [member: string]: unknown;
}
