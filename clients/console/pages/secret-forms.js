// The dialogs that add, rotate and remove a secret.

import { path, post, remove } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { linesField, reasonField, selectField, textField } from "../lib/form.js";
import { shell } from "../lib/format.js";
import { go, href } from "../lib/router.js";
import { chips, copyable, notice, toast } from "../lib/ui.js";
import { needsLogin, valueField } from "./secret-value.js";

/** @typedef {{type: string, name?: string, template: string}} Slot */
/** @typedef {{host: string, slots?: Slot[]}} Host */

/**
 * @typedef {import("./secret-value.js").Shape & {
 *   name: string, description: string, hosts?: Host[], needs_host?: string, egress?: object, problem?: string
 * }} Preset
 */

/**
 * @typedef {import("./secret-value.js").Shape & {
 *   id: string, name: string, version: number, preset: string | null, hosts: Host[], deny: string[],
 *   scopes: string[], created_at: string, updated_at: string, damaged?: boolean,
 *   source?: string, source_path?: string, mint_state?: {state: string, error?: string | null}
 * }} Secret
 */

const HOSTS_NAMED = 4;

/** @type {Record<string, {title: string, label: string, example: string}>} */
const SLOTS = {
  header: { title: "A header", label: "Header", example: "Authorization: Bearer {}" },
  basic: { title: "Basic authentication", label: "User and password", example: "user:{}" },
  query: { title: "A query parameter", label: "Parameter", example: "api_key" },
  path: { title: "The path", label: "Start of the path", example: "/bot{}" },
  field: { title: "A form or JSON field", label: "Field", example: "token" },
};

/**
 * @param {Host[]} hosts
 * @param {number} [most]
 */
export function hostChips(hosts, most = HOSTS_NAMED) {
  return h(
    "span",
    null,
    chips(hosts.slice(0, most).map(({ host }) => host)),
    hosts.length > most && h("span", { class: "muted" }, ` and ${hosts.length - most} more`),
  );
}

/** @param {string} [hint] */
function hostsField(hint = "One a line. The value is never sent anywhere else.") {
  const { node, read } = linesField("Hosts", [], {
    required: true,
    placeholder: "api.example.com",
    hint,
  });
  return { node, read: () => read().map((host) => ({ host })) };
}

/** Reads as the command line's --header, --basic, --query, --path and --field do. */
function slotFields() {
  const type = selectField(
    "Sent in",
    Object.entries(SLOTS).map(([name, { title }]) => [name, title]),
  );
  const form = textField(SLOTS.header.label, {
    class: "mono",
    required: true,
    value: SLOTS.header.example,
  });
  type.control.addEventListener("change", () => {
    const { label, example } = SLOTS[type.control.value];
    form.control.labels?.[0].replaceChildren(label);
    form.control.value = example;
  });
  const read = () => {
    const slot = { type: type.control.value };
    const text = form.read() ?? "";
    if (slot.type === "query" || slot.type === "field") return { ...slot, name: text };
    if (slot.type !== "header") return { ...slot, template: text };
    const [, name, template] = /^([^:]+):\s*(.*)$/.exec(text) ?? [];
    if (!name)
      throw new Error(`write the header as in “${SLOTS.header.example}”, with {} for the value`);
    return { ...slot, name, template };
  };
  return { node: h("div", { class: "pair" }, type.node, form.node), read };
}

/** @returns {import("../lib/form.js").Field<object>} */
function customFields() {
  const hosts = hostsField();
  const slot = slotFields();
  const variable = textField("Variable", {
    placeholder: "SERVICE_API_KEY",
    hint: "Optional. Where an agent finds its placeholder.",
  });
  return {
    node: h("div", { class: "stack" }, hosts.node, slot.node, variable.node),
    read: () => ({
      preset: null,
      hosts: hosts.read(),
      slots: [slot.read()],
      env: variable.read() && [variable.read()],
    }),
  };
}

/**
 * @param {Preset} preset
 * @returns {import("../lib/form.js").Field<object>}
 */
function presetFields(preset) {
  const hosts = preset.needs_host ? hostsField(preset.needs_host.replace("--host ", "")) : null;
  const app =
    preset.kind === "github-app" && !preset.mint?.app_id
      ? textField("App ID", { required: true, hint: "From the App's settings." })
      : null;
  return {
    node: h(
      "div",
      { class: "stack" },
      app?.node,
      hosts?.node ??
        h("p", { class: "hint" }, "It is sent only to ", hostChips(preset.hosts ?? [])),
    ),
    read: () => ({
      preset: preset.name,
      hosts: hosts?.read(),
      mint: app && { app_id: app.read() },
    }),
  };
}

/**
 * @param {string} name
 * @param {string[]} taken
 */
function freeName(name, taken) {
  let candidate = name;
  for (let number = 2; taken.includes(candidate); number++) candidate = `${name}-${number}`;
  return candidate;
}

/**
 * @param {string} title
 * @param {string} command
 */
function sendToTerminal(title, command) {
  return ask({
    title,
    body: [
      h("p", null, "This credential comes from a login, which starts in a terminal."),
      copyable(command),
    ],
  });
}

/**
 * @param {Preset | null} preset null for a service that has none.
 * @param {string[]} taken The names of the present secrets.
 */
export async function addSecret(preset, taken) {
  const title = preset ? `Add a secret for ${preset.name}` : "Add a secret";
  const suggested = preset ? freeName(preset.name, taken) : "";
  if (preset && needsLogin(preset))
    return sendToTerminal(title, shell`locum secret add ${suggested} --preset ${preset.name}`);

  const name = textField("Name", {
    required: true,
    value: suggested,
    hint: "Its scope gets the same name.",
  });
  const value = valueField(preset ?? {});
  const definition = preset ? presetFields(preset) : customFields();
  const reason = reasonField();
  if (preset) value.node.querySelector("input")?.setAttribute("autofocus", "");
  return ask({
    title,
    body: [name.node, value.node, definition.node, reason.node],
    action: "Add secret",
    submit: async () => {
      const request = {
        name: name.read(),
        value: await value.read(),
        ...definition.read(),
        reason: reason.read(),
      };
      const secret = await post("/v1/secrets", request);
      toast(`Added ${secret.name}.`);
      go(href("secrets", secret.name));
    },
  });
}

/** @param {Secret} secret */
export function rotateSecret(secret) {
  const title = `Rotate ${secret.name}`;
  if (needsLogin(secret)) return sendToTerminal(title, shell`locum secret login ${secret.name}`);

  const value = valueField(secret);
  const reason = reasonField();
  return ask({
    title,
    body: [
      h(
        "p",
        { class: "muted" },
        "Running agents use the new value from their next request. Revoke the old one at the service afterwards.",
      ),
      value.node,
      reason.node,
    ],
    action: "Rotate",
    submit: async () => {
      await post(path`/v1/secrets/${secret.name}/rotate`, {
        value: await value.read(),
        reason: reason.read(),
      });
      toast(`Rotated ${secret.name}.`);
    },
  });
}

/** @param {Secret} secret */
export function removeSecret(secret) {
  const reason = reasonField();
  return ask({
    title: `Remove ${secret.name}?`,
    body: [
      h(
        "p",
        null,
        "The value is erased from the store. It stays valid at the service until you revoke it there.",
      ),
      secret.scopes.length > 0 && notice("warn", "These scopes go with it: ", chips(secret.scopes)),
      reason.node,
    ],
    action: "Remove secret",
    danger: true,
    submit: async () => {
      await remove(path`/v1/secrets/${secret.name}`, { reason: reason.read() });
      toast(`Removed ${secret.name}.`);
      go(href("secrets"));
    },
  });
}
