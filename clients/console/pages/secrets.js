// Secrets: their list, one secret's definition, and the presets that a new one starts from.

import { all, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { backLink, damageNotices, nameLink, nameLinks, ruleList, textField } from "../lib/form.js";
import { plural, shell } from "../lib/format.js";
import { href } from "../lib/router.js";
import {
  badge,
  button,
  card,
  chips,
  copyable,
  empty,
  facts,
  header,
  notice,
  table,
  time,
} from "../lib/ui.js";
import { addSecret, hostChips, removeSecret, rotateSecret } from "./secret-forms.js";

/** @typedef {import("../lib/router.js").Page} Page */
/** @typedef {import("./secret-forms.js").Preset} Preset */
/** @typedef {import("./secret-forms.js").Secret} Secret */

/** @param {Secret} secret */
function kindOf({ kind, source, mint_state: minting }) {
  const trouble = { failing: "Failing", login_required: "Needs a login" }[minting?.state ?? ""];
  return h(
    "span",
    { class: "row" },
    badge(source ? `From a ${source}` : kind),
    trouble && badge(trouble, "bad"),
  );
}

/** @param {import("./secret-forms.js").Slot} slot */
function spellSlot({ type, name, template }) {
  if (type === "header") return `${name}: ${template}`;
  if (type === "query") return `?${name}=${template}`;
  return name ? `${type} ${name}=${template}` : `${type} ${template}`;
}

/**
 * The presets of one service, such as github and github-app, share a colour.
 * @param {string} name
 */
function monogram(name) {
  const element = h("span", { class: "monogram", "aria-hidden": true }, name[0]);
  const hue = [...name.split("-")[0]].reduce(
    (sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360,
    237,
  );
  element.style.setProperty("--hue", String(hue));
  return element;
}

/** @param {Page} page */
async function renderList({ root, me, signal }) {
  /** @type {Secret[]} */
  const secrets = await all("/v1/secrets", {}, signal);
  const add =
    me.role === "admin" &&
    h("a", { class: "button primary", href: href("secrets", null, { add: 1 }) }, "Add a secret");
  fill(
    root,
    header(
      "Secrets",
      "The real credentials. A value goes in once, and nobody can read it back.",
      add,
    ),
    damageNotices("secret", secrets),
    card(
      null,
      secrets.length === 0
        ? empty(
            "No secrets yet",
            add
              ? "Add one from a preset, or take all the keys in a file:"
              : "An admin can add the first.",
            add ? "locum secret import .env" : undefined,
          )
        : table(
            "Secrets",
            [
              { title: "Name", class: "name", cell: ({ name }) => nameLink("secrets", name) },
              { title: "Kind", cell: kindOf },
              { title: "Sent only to", class: "wide", cell: ({ hosts }) => hostChips(hosts, 2) },
              { title: "Scopes", class: "wide", cell: ({ scopes }) => nameLinks("scopes", scopes) },
              { title: "Changed", class: "tight muted", cell: (secret) => time(secret.updated_at) },
            ],
            secrets.filter((secret) => !secret.damaged),
          ),
    ),
  );
}

/** @param {Page} page */
async function renderPresets({ root, signal }) {
  /** @type {[Preset[], Secret[]]} */
  const [presets, secrets] = await Promise.all([
    all("/v1/presets", {}, signal),
    all("/v1/secrets", {}, signal),
  ]);
  const taken = secrets.map(({ name }) => name);
  /** @type {(preset: Preset | null, title: string, text: string) => HTMLElement} */
  const tile = (preset, title, text) =>
    h(
      "button",
      { type: "button", class: "preset", onclick: () => addSecret(preset, taken) },
      monogram(preset?.name ?? "+"),
      h("span", null, h("strong", null, title), " ", h("span", { class: "hint" }, text)),
    );
  const tiles = presets
    .filter((preset) => !preset.egress && !preset.problem)
    .map((preset) => tile(preset, preset.name, preset.description));
  const search = textField("Find a service", {
    type: "search",
    placeholder: "GitHub, OpenAI, Stripe…",
  });
  search.control.addEventListener("input", () => {
    const wanted = search.read()?.toLowerCase() ?? "";
    for (const element of tiles)
      element.hidden = !element.textContent?.toLowerCase().includes(wanted);
  });
  fill(
    root,
    backLink("secrets", "Secrets"),
    header(
      "Add a secret",
      "A preset knows a service's hosts, where its key goes, and which routes could leak it.",
    ),
    presets
      .filter((preset) => preset.problem)
      .map(({ name, problem }) => notice("warn", `The preset ${name} is unusable: ${problem}`)),
    search.node,
    h(
      "div",
      { class: "presets" },
      tile(null, "Another service", "Name its hosts, and where the key goes"),
      tiles,
    ),
  );
}

/** @param {Secret} secret */
function definition(secret) {
  const variables = (secret.parts ?? []).flatMap((part) => part.env ?? []);
  const settings = Object.entries(secret.mint ?? {}).map(
    ([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return facts([
    [
      "Value",
      h(
        "span",
        { class: "muted" },
        secret.source ? "Read when it is needed, as config.json says" : "Sealed, and never shown",
      ),
    ],
    ["Kind", kindOf(secret)],
    ["Source", secret.source_path && h("code", null, secret.source_path)],
    ["Preset", secret.preset],
    ["Settings", settings.length > 0 && chips(settings)],
    ["Variables", variables.length > 0 && chips(variables)],
    ["Scopes", secret.scopes.length > 0 ? nameLinks("scopes", secret.scopes) : "None"],
    ["Version", [secret.version, ", saved ", time(secret.updated_at)]],
    ["Added", time(secret.created_at)],
  ]);
}

/** @param {Page} page */
async function renderSecret({ root, me, arg, signal, reload }) {
  /** @type {Secret} */
  const secret = await get(path`/v1/secrets/${arg}`, {}, signal);
  const mayChange = me.role === "admin" && !secret.source;
  fill(
    root,
    backLink("secrets", "Secrets"),
    header(
      secret.name,
      null,
      h("a", { class: "button", href: href("audit", null, { secret: secret.name }) }, "Activity"),
      mayChange && button("Rotate", async () => (await rotateSecret(secret)) && reload()),
      mayChange && button("Remove", () => removeSecret(secret), "danger"),
    ),
    secret.mint_state?.error && notice("bad", secret.mint_state.error),
    h(
      "div",
      { class: "halves" },
      card("Definition", definition(secret)),
      card(
        "Use it",
        h(
          "p",
          { class: "muted" },
          "The agent gets a placeholder. Locum puts the value into the requests that the scope allows.",
        ),
        secret.scopes.length > 0
          ? copyable(shell`locum run --scope ${secret.scopes[0]} -- my-agent`)
          : h("p", null, "It needs a ", h("a", { href: href("scopes") }, "scope"), " first."),
      ),
    ),
    card(
      "Where it may go",
      table(
        "Hosts",
        [
          { title: "Host", class: "mono", cell: ({ host }) => host },
          {
            title: "Slots",
            class: "wide",
            cell: ({ slots = [] }) =>
              secret.kind === "aws" ? "The request's signature" : chips(slots.map(spellSlot)),
          },
        ],
        secret.hosts,
      ),
    ),
    secret.deny.length > 0 &&
      card(
        "What no scope can allow",
        h("p", { class: "muted" }, "Such as the routes that make or reveal credentials."),
        h(
          "details",
          null,
          h("summary", null, plural(secret.deny.length, "denial")),
          ruleList(secret.deny),
        ),
      ),
  );
}

/** @param {Page} page */
export function render(page) {
  if (page.arg) return renderSecret(page);
  return page.query.has("add") && page.me.role === "admin" ? renderPresets(page) : renderList(page);
}
