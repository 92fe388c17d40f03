// Identities, and who is signed in to the console.

import { all, get, path, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { eventTable } from "../lib/events.js";
import { backLink, damageNotices, nameLink, nameLinks } from "../lib/form.js";
import { count, shell } from "../lib/format.js";
import { href } from "../lib/router.js";
import {
  badge,
  button,
  card,
  empty,
  facts,
  header,
  notice,
  table,
  time,
  toast,
} from "../lib/ui.js";
import {
  ROLES,
  addIdentity,
  claimsOf,
  editIdentity,
  removeIdentity,
  rotateKey,
  toggleIdentity,
} from "./identity-forms.js";

/** @typedef {import("../lib/router.js").Page} Page */
/** @typedef {import("./identity-forms.js").Identity} Identity */
/**
 * @typedef {{
 *   id: string, name: string, role: string, state: "active" | "link", created_at: string, expires_at: string
 * }} Session
 */

const EVENTS_SHOWN = 10;

/** @param {Identity} identity */
function stateOf({ disabled, expires_at: expiry }) {
  if (disabled) return badge("Disabled", "bad");
  return expiry && Date.parse(expiry) <= Date.now()
    ? badge("Expired", "warn")
    : badge("Active", "ok");
}

/** @param {Identity} identity */
function expiryOf({ oidc, expires_at: expiry }) {
  if (oidc) return "No key: OIDC";
  return expiry ? time(expiry) : "Never";
}

/** @param {import("./identity-forms.js").Trust} trust */
function trustCard(trust) {
  const keyNames = trust.jwks?.keys.map(({ kid }) => kid ?? "(unnamed)");
  return card(
    "Trusted OIDC tokens",
    facts([
      ["Issuer", trust.issuer],
      ["Audience", trust.audience],
      ["Claims", claimsOf(trust).map((claim) => h("div", { class: "mono" }, claim))],
      ["A job is", trust.job_claims?.join(", ") || "One OIDC token"],
      ["Keys", keyNames?.join(", ") ?? "By discovery"],
    ]),
  );
}

/**
 * @param {Page} page
 * @param {Session[]} sessions
 */
function sessionTable({ me, reload }, sessions) {
  /** @param {Session} session */
  const end = async ({ id, name, state }) => {
    await remove(path`/v1/sessions/${id}`);
    toast(state === "link" ? "The link no longer works." : `Signed ${name} out.`);
    await reload();
  };
  /** @type {Parameters<typeof table<Session>>[1]} */
  const columns = [
    { title: "Who", class: "name", cell: ({ name }) => name },
    { title: "Role", cell: ({ role }) => badge(role, "info") },
    {
      title: "Signed in",
      class: "muted",
      cell: ({ state, created_at: start }) =>
        state === "link" ? badge("Link not yet opened") : time(start),
    },
    { title: "Ends", class: "muted", cell: (session) => time(session.expires_at) },
  ];
  if (me.role === "admin")
    columns.push({
      title: "",
      class: "tight",
      cell: (session) => button(`End ${session.state === "link" ? "link" : "session"}`, () => end(session)),
    });
  return table("Sessions", columns, sessions);
}

/** @param {Page} page */
async function renderList(page) {
  const { root, me, signal, reload } = page;
  /** @type {[Identity[], Session[]]} */
  const [identities, sessions] = await Promise.all([
    all("/v1/identities", {}, signal),
    all("/v1/sessions", {}, signal),
  ]);
  fill(
    root,
    header(
      "Identities",
      "The people, orchestrators and jobs that may call this broker.",
      me.role === "admin" &&
        button("Add an identity", async () => (await addIdentity()) && reload(), "primary"),
    ),
    damageNotices("identity", identities),
    card(
      null,
      identities.length === 0
        ? empty(
            "No identities yet",
            "On its own machine, the daemon's user needs none. Add one for each colleague and each orchestrator.",
          )
        : table(
            "Identities",
            [
              { title: "Name", class: "name", cell: ({ name }) => nameLink("identities", name) },
              { title: "Role", cell: ({ role }) => badge(role, "info") },
              { title: "State", cell: stateOf },
              {
                title: "Scopes",
                class: "wide",
                cell: ({ scopes }) => scopes.length > 0 && nameLinks("scopes", scopes),
              },
              { title: "Key expires", class: "tight muted", cell: expiryOf },
            ],
            identities.filter((identity) => !identity.damaged),
          ),
    ),
    card("Signed in to the console", sessionTable(page, sessions)),
  );
}

/** @param {Page} page */
async function renderIdentity({ root, me, arg, signal, reload }) {
  /** @type {Identity} */
  const identity = await get(path`/v1/identities/${arg}`, {}, signal);
  const { name, role, scopes, max_uses: uses } = identity;
  const { items: events } = await get(
    "/v1/audit",
    { actor: name, since: identity.created_at, order: "desc", limit: EVENTS_SHOWN },
    signal,
  );
  const isAgent = role === "agent";
  /** @type {(label: string, change: (identity: Identity) => Promise<unknown>) => HTMLElement} */
  const action = (label, change) => button(label, () => change(identity).then(reload));
  fill(
    root,
    backLink("identities", "Identities"),
    header(
      name,
      null,
      h("a", { class: "button", href: href("audit", null, { actor: name }) }, "Activity"),
      me.role === "admin" &&
        name !== me.name && [
          isAgent && action("Edit", editIdentity),
          !identity.oidc && action("New key", rotateKey),
          action(identity.disabled ? "Enable" : "Disable", toggleIdentity),
          button("Remove", () => removeIdentity(identity), "danger"),
        ],
    ),
    // The session would end before the new key could be copied.
    me.role === "admin" &&
      name === me.name &&
      notice(
        "info",
        "This is you. For a new key, run ",
        h("code", null, shell`locum identity rotate ${name}`),
        ".",
      ),
    card(
      "Definition",
      facts([
        ["Role", [badge(role, "info"), " ", h("span", { class: "muted" }, ROLES[role])]],
        ["State", stateOf(identity)],
        ["Scopes", isAgent && (scopes.length > 0 ? nameLinks("scopes", scopes) : "None")],
        ["Requests left", uses && `${count(identity.uses_left ?? uses)} of ${count(uses)}`],
        ["Rate", identity.rate],
        ["Key expires", expiryOf(identity)],
        ["Added", time(identity.created_at)],
      ]),
    ),
    identity.oidc && trustCard(identity.oidc),
    card(
      "Latest activity",
      events.length > 0
        ? eventTable(events)
        : empty("Nothing yet", "What it issues, decides or changes will show here."),
    ),
  );
}

/** @param {Page} page */
export function render(page) {
  return page.arg ? renderIdentity(page) : renderList(page);
}
