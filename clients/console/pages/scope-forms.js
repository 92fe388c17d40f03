// The dialogs that add, edit and remove a scope.

import { all, patch, path, post, remove } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import {
  budgetFields,
  changes,
  durationField,
  linesField,
  reasonField,
  selectField,
  textField,
} from "../lib/form.js";
import { go, href } from "../lib/router.js";
import { notice, toast } from "../lib/ui.js";

/**
 * @typedef {{
 *   id: string, name: string, version: number, secret: string | null, automatic: boolean, damaged?: boolean,
 *   allow: string[], approve: string[], deny: string[], tunnel: string[], foreign_credentials: string,
 *   max_ttl_seconds: number | null, max_lifetime_seconds: number, max_uses: number | null, rate: string | null,
 *   mint?: object, notice?: string, updated_at: string
 * }} Scope
 */

/** @typedef {import("../lib/form.js").Field<Record<string, unknown>>} Fields */
/** @typedef {{name: string, template?: {params: Record<string, string>, notice?: string}}} Preset */

/**
 * @param {Partial<Scope>} scope
 * @returns {Fields}
 */
function ruleFields(scope) {
  const allow = linesField("Allow", scope.allow ?? [], {
    placeholder: "GET,POST api.example.com/items/**",
    hint: "One rule a line: [METHODS] HOST[/PATH]. * stays within a segment, and ** spans them.",
  });
  const approve = linesField("Hold for approval", scope.approve ?? []);
  const deny = linesField("Deny", scope.deny ?? []);
  const ttl = durationField("Longest lease", scope.max_ttl_seconds, {
    placeholder: "No limit, or 15 min",
  });
  const lifetime = durationField("Longest life, with renewals", scope.max_lifetime_seconds, {
    placeholder: "24 h",
  });
  const budget = budgetFields(scope);
  return {
    node: h(
      "div",
      { class: "stack" },
      allow.node,
      approve.node,
      deny.node,
      h(
        "details",
        null,
        h("summary", null, "Limits on each token"),
        h(
          "div",
          { class: "stack" },
          h("div", { class: "pair" }, ttl.node, lifetime.node),
          budget.node,
        ),
      ),
    ),
    read: () => ({
      allow: allow.read(),
      approve: approve.read(),
      deny: deny.read(),
      max_ttl_seconds: ttl.read(),
      max_lifetime_seconds: lifetime.read(),
      ...budget.read(),
    }),
  };
}

/**
 * @param {Preset} preset
 * @returns {Fields}
 */
function templateFields({ name, template }) {
  const params = Object.entries(template?.params ?? {}).map(([param, placeholder]) => ({
    param,
    ...textField(param, { required: true, placeholder }),
  }));
  return {
    node: h(
      "div",
      { class: "stack" },
      params.map(({ node }) => node),
      template?.notice && notice("warn", template.notice),
    ),
    read: () => ({
      preset: name,
      params: Object.fromEntries(params.map(({ param, read }) => [param, read()])),
    }),
  };
}

export async function addScope() {
  /** @type {[import("./secret-forms.js").Secret[], Preset[]]} */
  const [secrets, presets] = await Promise.all([all("/v1/secrets"), all("/v1/presets")]);
  const name = textField("Name", { required: true });
  const secret = selectField("Secret", [["", "None: plain egress"]]);
  secret.control.append(
    ...secrets
      .filter((row) => !row.damaged)
      .map((row) => h("option", { value: row.name }, row.name)),
  );
  const reason = reasonField();
  const own = ruleFields({});
  const [choice, chosen] = [h("div"), h("div")];
  let rules = own;

  /** @param {Fields} fields */
  const use = (fields) => fill(chosen, (rules = fields).node);
  const offerTemplate = () => {
    const presetName = secrets.find((row) => row.name === secret.read())?.preset;
    const preset = presets.find((row) => row.name === presetName);
    use(own);
    if (!preset?.template) return fill(choice);
    const templated = templateFields(preset);
    const about = Object.keys(preset.template.params).join(" and ");
    const source = selectField("Rules", [
      ["", "Write my own"],
      ["preset", `The preset's, for one ${about}`],
    ]);
    source.control.addEventListener("change", () => use(source.read() ? templated : own));
    fill(choice, source.node);
  };
  secret.control.addEventListener("change", offerTemplate);
  offerTemplate();

  return ask({
    title: "Add a scope",
    body: [h("div", { class: "pair" }, name.node, secret.node), choice, chosen, reason.node],
    action: "Add scope",
    submit: async () => {
      const scope = await post("/v1/scopes", {
        name: name.read(),
        secret: secret.read(),
        ...rules.read(),
        reason: reason.read(),
      });
      toast(`Added ${scope.name}.`);
      go(href("scopes", scope.name));
    },
  });
}

/** @param {Scope} scope */
export function editScope(scope) {
  const rules = ruleFields(scope);
  const reason = reasonField();
  return ask({
    title: `Edit ${scope.name}`,
    body: [
      h("p", { class: "muted" }, "New rules reach running agents at their next request."),
      rules.node,
      reason.node,
    ],
    submit: async () => {
      const changed = changes(scope, rules.read());
      if (Object.keys(changed).length === 0) return;
      await patch(path`/v1/scopes/${scope.name}`, {
        ...changed,
        version: scope.version,
        reason: reason.read(),
      });
      toast(`Saved ${scope.name}.`);
    },
  });
}

/** @param {Scope} scope */
export function removeScope(scope) {
  const reason = reasonField();
  return ask({
    title: `Remove ${scope.name}?`,
    body: [
      h(
        "p",
        null,
        "Tokens and identities lose it at once. A new scope of the same name does not give it back to them.",
      ),
      reason.node,
    ],
    action: "Remove scope",
    danger: true,
    submit: async () => {
      await remove(path`/v1/scopes/${scope.name}`, { reason: reason.read() });
      toast(`Removed ${scope.name}.`);
      go(href("scopes"));
    },
  });
}
