// The dialogs that add and change an identity.

import { all, patch, path, post, remove } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import {
  budgetFields,
  changes,
  checksField,
  durationField,
  reasonField,
  selectField,
  textField,
} from "../lib/form.js";
import { go, href } from "../lib/router.js";
import { copyable, notice, toast } from "../lib/ui.js";

/**
 * @typedef {{
 *   issuer: string, audience: string, claims: Record<string, string | string[]>,
 *   job_claims?: string[], jwks?: { keys: { kid?: string }[] }
 * }} Trust
 */
/**
 * @typedef {{
 *   id: string, name: string, version: number, role: string, disabled: boolean, damaged?: boolean, scopes: string[],
 *   max_uses: number | null, uses_left: number | null, rate: string | null, expires_at: string | null, created_at: string,
 *   oidc?: Trust
 * }} Identity
 */

/** @type {Record<string, string>} */
export const ROLES = {
  agent: "gets tokens on its scopes",
  approver: "decides held requests",
  auditor: "reads, and changes nothing",
  admin: "does everything",
};

/** @param {Trust} trust */
export function claimsOf({ claims }) {
  return Object.entries(claims).map(([name, values]) => `${name} = ${[values].flat().join(" or ")}`);
}

/** @param {Partial<Identity>} identity */
async function grantFields(identity) {
  const names = (await all("/v1/scopes"))
    .filter((scope) => !scope.damaged)
    .map((scope) => scope.name);
  const scopes = checksField("Scopes", names, identity.scopes ?? []);
  const budget = budgetFields(identity);
  return {
    node: h(
      "div",
      { class: "stack" },
      scopes.node,
      budget.node,
      h("p", { class: "hint" }, "The limits count all of its tokens together."),
    ),
    read: () => ({ scopes: scopes.read().sort(), ...budget.read() }),
  };
}

/**
 * Asks, and then shows the key that `make` got.
 * @param {Omit<Parameters<typeof ask>[0], "submit">} question
 * @param {() => Promise<{name: string, key: string}>} make
 */
async function askForKey(question, make) {
  let made = { name: "", key: "" };
  if (!(await ask({ ...question, submit: async () => (made = await make()) }))) return false;
  await ask({
    title: `The key of ${made.name}`,
    body: [
      notice("warn", "Copy it now. Locum keeps only its hash, and cannot show it again."),
      copyable(made.key),
      h(
        "p",
        { class: "hint" },
        "It signs in here. For commands, save it in a file that ",
        h("code", null, "LOCUM_KEY_FILE"),
        " names.",
      ),
    ],
  });
  return true;
}

export async function addIdentity() {
  const name = textField("Name", { required: true });
  const role = selectField(
    "Role",
    Object.entries(ROLES).map(([value, text]) => [value, `${value}: ${text}`]),
  );
  const grant = await grantFields({});
  const expiry = durationField("Key expires in", null, { placeholder: "Never, or 90 d" });
  const reason = reasonField();
  role.control.addEventListener("change", () => (grant.node.hidden = role.read() !== "agent"));
  return askForKey(
    {
      title: "Add an identity",
      body: [name.node, role.node, grant.node, expiry.node, reason.node],
      action: "Add identity",
    },
    () =>
      post("/v1/identities", {
        name: name.read(),
        role: role.read(),
        ...(grant.node.hidden ? {} : grant.read()),
        expires_in_seconds: expiry.read(),
        reason: reason.read(),
      }),
  );
}

/** @param {Identity} identity */
export async function editIdentity(identity) {
  const grant = await grantFields(identity);
  const reason = reasonField();
  return ask({
    title: `Edit ${identity.name}`,
    body: [
      h("p", { class: "muted" }, "Its tokens on a scope that it loses are revoked."),
      grant.node,
      reason.node,
    ],
    submit: async () => {
      const changed = changes({ ...identity, scopes: [...identity.scopes].sort() }, grant.read());
      if (Object.keys(changed).length === 0) return;
      await patch(path`/v1/identities/${identity.name}`, {
        ...changed,
        version: identity.version,
        reason: reason.read(),
      });
      toast(`Saved ${identity.name}.`);
    },
  });
}

/** @param {Identity} identity */
export function rotateKey({ name }) {
  const expiry = durationField("Key expires in", null, { placeholder: "As before, or 90 d" });
  const reason = reasonField();
  return askForKey(
    {
      title: `Give ${name} a new key?`,
      body: [
        h("p", null, "The old key stops working, and its tokens and sessions end."),
        expiry.node,
        reason.node,
      ],
      action: "Make a new key",
    },
    () =>
      post(path`/v1/identities/${name}/rotate`, {
        expires_in_seconds: expiry.read(),
        reason: reason.read(),
      }),
  );
}

/** @param {Identity} identity */
export function toggleIdentity({ name, disabled, oidc }) {
  const verb = disabled ? "Enable" : "Disable";
  const effect = disabled
    ? `${oidc ? "Its jobs are let in" : "Its key works"} again. Its old tokens stay revoked.`
    : `${oidc ? "Its jobs are" : "Its key is"} refused, and its tokens and sessions end.`;
  const reason = reasonField();
  return ask({
    title: `${verb} ${name}?`,
    body: [h("p", null, effect), reason.node],
    action: `${verb} identity`,
    danger: !disabled,
    submit: async () => {
      await patch(path`/v1/identities/${name}`, { disabled: !disabled, reason: reason.read() });
      toast(`${verb}d ${name}.`);
    },
  });
}

/** @param {Identity} identity */
export function removeIdentity({ name }) {
  const reason = reasonField();
  return ask({
    title: `Remove ${name}?`,
    body: [
      h("p", null, "Its key, tokens and sessions end. What it did stays in the audit log."),
      reason.node,
    ],
    action: "Remove identity",
    danger: true,
    submit: async () => {
      await remove(path`/v1/identities/${name}`, { reason: reason.read() });
      toast(`Removed ${name}.`);
      go(href("identities"));
    },
  });
}
