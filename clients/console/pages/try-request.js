// The try-a-request box. The broker judges with the proxy's own function, and sends nothing.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { inlineForm, linesField, selectField, textField } from "../lib/form.js";
import { sentence } from "../lib/format.js";
import { badge, card, facts, problem } from "../lib/ui.js";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "WS"];

/** @type {Record<string, [string, import("../lib/ui.js").Tone]>} */
const DECISIONS = {
  allow: ["Allowed", "ok"],
  approve: ["Held for approval", "warn"],
  deny: ["Refused", "bad"],
};

/** @param {Record<string, any>} verdict */
function showVerdict({ decision, detail, rule, secret, inject, code, hint }) {
  const carried = inject ? `It would carry the secret ${secret}.` : "It would carry no secret.";
  return h(
    "div",
    { class: `verdict ${DECISIONS[decision][1]}` },
    h("p", null, badge(...DECISIONS[decision]), " ", detail ? sentence(detail) : carried),
    facts([
      ["Rule", rule && h("code", null, rule)],
      ["Code", code && h("code", null, code)],
      ["Hint to the agent", hint],
    ]),
  );
}

/**
 * @param {string[]} scopes To choose from.
 * @param {string} [host] For the example.
 */
export function tryRequest(scopes, host = "api.example.com") {
  const scope = selectField(
    "Scope",
    scopes.map((name) => [name, name]),
  );
  const method = selectField(
    "Method",
    METHODS.map((name) => [name, name]),
  );
  const url = textField("URL", {
    class: "mono",
    required: true,
    inputmode: "url",
    placeholder: `https://${host}/path`,
  });
  const body = linesField("JSON body", [], {
    rows: 4,
    hint: "Only a rule with conditions reads it.",
  });
  const result = h("div", { role: "status" });
  let asked = 0;

  const forget = () => {
    fill(result);
    return ++asked;
  };
  const submit = async () => {
    const question = forget();
    const address = url.read() ?? "";
    const answer = await post("/v1/explain", {
      scopes: [scope.read()],
      method: method.read(),
      url: /^\w+:\/\//.test(address) ? address : `https://${address}`,
      body: body.control.value || null,
    }).then(showVerdict, problem);
    if (question === asked) fill(result, answer);
  };
  const form = inlineForm("Try a request", "Try", submit, (send) => [
    h("div", { class: "try-line" }, scopes.length > 1 && scope.node, method.node, url.node, send),
    h("details", null, h("summary", null, "With a body"), body.node),
    result,
  ]);
  // A verdict is never left beside a request that it is not about.
  form.addEventListener("input", forget);
  return card(
    "Try a request",
    h("p", { class: "muted" }, "See what the proxy would decide. Nothing is sent."),
    form,
  );
}
