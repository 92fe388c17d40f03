// Scopes: their list, and one scope's rules and limits.

import { all, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { backLink, damageNotices, nameLink, ruleList } from "../lib/form.js";
import { count, duration, plural, shell } from "../lib/format.js";
import { href } from "../lib/router.js";
import {
  badge,
  button,
  card,
  chips,
  code,
  copyable,
  empty,
  facts,
  header,
  notice,
  table,
  time,
} from "../lib/ui.js";
import { addScope, editScope, removeScope } from "./scope-forms.js";
import { tryRequest } from "./try-request.js";

/** @typedef {import("../lib/router.js").Page} Page */
/** @typedef {import("./scope-forms.js").Scope} Scope */

/** @type {["deny" | "approve" | "allow" | "tunnel", string, import("../lib/ui.js").Tone][]} */
const RULE_KINDS = [
  ["allow", "Allow", "ok"],
  ["approve", "Approve", "warn"],
  ["deny", "Deny", "bad"],
  ["tunnel", "Tunnel", "info"],
];

/** @param {Scope} scope */
const kindsIn = (scope) => RULE_KINDS.filter(([kind]) => scope[kind]?.length > 0);

/** @param {Scope} scope */
export function ruleGroups(scope) {
  return h(
    "div",
    { class: "rule-groups" },
    kindsIn(scope).flatMap(([kind, title, tone]) => [
      h("div", null, badge(title, tone)),
      ruleList(scope[kind]),
    ]),
  );
}

/** @param {Scope} scope */
function secretOf({ secret }) {
  return secret
    ? h("a", { href: href("secrets", secret) }, secret)
    : h("span", { class: "muted" }, "None: plain egress");
}

/** @param {Scope} scope */
function limitsOf({ max_ttl_seconds: ttl, max_uses: uses, rate }) {
  return [ttl && `${duration(ttl)} lease`, uses && plural(uses, "request"), rate]
    .filter(Boolean)
    .join(", ");
}

/**
 * An agent may try its own scopes, but not read them.
 * @param {Page} page
 */
async function renderOwn({ root, signal }) {
  /** @type {import("../lib/router.js").Me} */
  const { name, scopes } = await get("/v1/whoami", {}, signal);
  fill(
    root,
    header("Scopes", "What you may ask for tokens on."),
    scopes.length === 0
      ? card(
          null,
          empty(
            "You have no scopes",
            "An admin can give you one:",
            shell`locum identity edit ${name} --add-scope SCOPE`,
          ),
        )
      : [card("Yours", chips(scopes)), tryRequest(scopes)],
  );
}

/** @param {Page} page */
async function renderList({ root, me, signal }) {
  /** @type {Scope[]} */
  const rows = await all("/v1/scopes", {}, signal);
  const scopes = rows.filter((scope) => !scope.damaged);
  fill(
    root,
    header(
      "Scopes",
      "What a token may do with a secret. Whatever no rule allows is refused.",
      me.role === "admin" && button("Add a scope", addScope, "primary"),
    ),
    damageNotices("scope", rows),
    scopes.length > 0 && tryRequest(scopes.map(({ name }) => name)),
    card(
      null,
      rows.length === 0
        ? empty("No scopes yet", [
            "Each ",
            h("a", { href: href("secrets") }, "secret"),
            " comes with a scope. One with no secret lets an agent reach a host.",
          ])
        : table(
            "Scopes",
            [
              { title: "Name", class: "name", cell: ({ name }) => nameLink("scopes", name) },
              { title: "Secret", class: "name", cell: secretOf },
              {
                title: "Rules",
                cell: (scope) =>
                  h(
                    "span",
                    { class: "chips" },
                    kindsIn(scope).map(([kind, , tone]) =>
                      badge(`${scope[kind].length} ${kind}`, tone),
                    ),
                  ),
              },
              { title: "Limits", class: "muted", cell: limitsOf },
              { title: "Changed", class: "tight muted", cell: (scope) => time(scope.updated_at) },
            ],
            scopes,
          ),
    ),
  );
}

/** @param {Page} page */
async function renderScope({ root, me, arg, signal, reload }) {
  /** @type {Scope} */
  const scope = await get(path`/v1/scopes/${arg}`, {}, signal);
  /** @type {import("./secret-forms.js").Secret | null} */
  const secret = scope.secret ? await get(path`/v1/secrets/${scope.secret}`, {}, signal) : null;
  const isAdmin = me.role === "admin";
  fill(
    root,
    backLink("scopes", "Scopes"),
    header(
      scope.name,
      null,
      h("a", { class: "button", href: href("audit", null, { scope: scope.name }) }, "Activity"),
      // Also after a cancelled edit, since a conflict means that the page is stale.
      isAdmin && button("Edit", () => editScope(scope).then(reload)),
      isAdmin && button("Remove", () => removeScope(scope), "danger"),
    ),
    scope.notice && notice("warn", scope.notice),
    card(
      "Rules",
      ruleGroups(scope),
      h(
        "p",
        { class: "hint" },
        "Deny beats approve, and approve beats allow.",
        scope.automatic && " The allow rules follow the secret's hosts until they are edited.",
        secret?.deny.length
          ? [
              " The secret adds ",
              h("a", { href: href("secrets", secret.name) }, plural(secret.deny.length, "denial")),
              ".",
            ]
          : null,
      ),
    ),
    tryRequest([scope.name], secret?.hosts[0].host),
    h(
      "div",
      { class: "halves" },
      card(
        "Limits on each token",
        facts([
          ["Longest lease", scope.max_ttl_seconds ? duration(scope.max_ttl_seconds) : "No limit"],
          ["Longest life", duration(scope.max_lifetime_seconds)],
          ["Most requests", scope.max_uses ? count(scope.max_uses) : "No limit"],
          ["Rate", scope.rate ?? "No limit"],
        ]),
      ),
      card(
        "Definition",
        facts([
          ["Secret", secretOf(scope)],
          ["Narrowed to", scope.mint && code(JSON.stringify(scope.mint, null, 2))],
          ["Others' credentials", scope.foreign_credentials === "pass" && "Passed on untouched"],
          ["Version", [scope.version, ", saved ", time(scope.updated_at)]],
        ]),
        copyable(shell`locum run --scope ${scope.name} -- my-agent`),
      ),
    ),
  );
}

/** @param {Page} page */
export function render(page) {
  if (page.me.role === "agent") return renderOwn(page);
  return page.arg ? renderScope(page) : renderList(page);
}
