// The approvals, beside the one that is open. That one changes only when the user moves on,
// so a click meant for one request never decides another.

import { get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { inTurn, onChange, poll } from "../lib/poll.js";
import { href } from "../lib/router.js";
import { card, empty, header, pager, tabs, time } from "../lib/ui.js";
import { approvalView, stateBadge } from "./approval.js";

/** @typedef {import("./approval.js").Approval} Approval */
/** @typedef {import("../lib/router.js").Page} Page */

const WAITING_POLL_MS = 2000;
const HISTORY_POLL_MS = 10000;
const PAGE_LENGTH = 50;
const EXAMPLE = "locum scope add work --secret github --approve 'PUT api.github.com'";

/**
 * @param {Approval} approval
 * @param {string} address
 * @param {{open: boolean, history: boolean}} options
 */
function entry(approval, address, { open, history }) {
  return h(
    "li",
    null,
    h(
      "a",
      { href: address, "aria-current": open ? "true" : null, "data-key": approval.id },
      h(
        "span",
        { class: "row spread" },
        h("strong", null, approval.subject?.trim() || approval.token_id),
        h("span", { class: "hint" }, time(approval.created_at)),
      ),
      h("span", { class: "target" }, approval.summary),
      history && h("span", null, stateBadge(approval)),
    ),
  );
}

/**
 * @param {boolean} history
 * @param {import("../lib/router.js").Me} me
 */
function nothing(history, me) {
  return card(
    null,
    empty(
      history ? "No approvals yet" : "Nothing is waiting",
      "A call that matches a scope's approve rule waits here, as does an agent that asks for more access.",
      me.role === "admin" ? EXAMPLE : undefined,
    ),
  );
}

/** @param {Page} page */
export async function render(page) {
  const { me, query, signal } = page;
  const history = query.get("show") === "history";
  const cursor = query.get("cursor");
  const place = { show: history ? "history" : null, cursor };
  const filter = history ? { state: "all", order: "desc", cursor } : {};
  const list = h("div", { class: "stack" });
  const detail = h("div");
  const onward = h("a", { class: "button onward", hidden: true }, "Next that is waiting →");
  const columns = h("div", { class: "queue" }, list, h("div", { class: "stack" }, detail, onward));
  const none = nothing(history, me);
  /** @type {Approval[]} */
  let listed = [];
  /** @type {Approval | undefined} */
  let open;
  let openId = page.arg;
  const address = location.hash;

  const drawList = onChange(({ items, next }) =>
    fill(
      list,
      items.length > 0
        ? h(
            "ul",
            { class: "queue-list", "aria-label": "Approvals" },
            items.map((/** @type {Approval} */ approval) =>
              entry(approval, href("approvals", approval.id, place), {
                open: approval.id === openId,
                history,
              }),
            ),
          )
        : h("p", { class: "queue-done muted" }, "Nothing else is waiting."),
      history
        ? pager(
            cursor && href("approvals", null, { show: "history" }),
            next && href("approvals", null, { ...place, cursor: next }),
          )
        : next &&
            h("p", { class: "hint" }, `These are the ${PAGE_LENGTH} that have waited longest.`),
    ),
  );

  const drawDetail = onChange((/** @type {Approval} */ approval) => {
    const hadFocus = detail.contains(document.activeElement);
    fill(detail, approvalView(approval, me, update));
    if (hadFocus) detail.querySelector("h2")?.focus({ preventScroll: true });
  });

  // An auditor may read only the lists.
  const readOpen = async () => {
    if (me.role !== "auditor") return get(path`/v1/approvals/${openId}`, {}, signal);
    const known = listed.find(({ id }) => id === openId);
    if (known) return known;
    const { items } = await get(
      "/v1/approvals",
      { state: "all", order: "desc", token_id: open?.token_id ?? query.get("token_id") },
      signal,
    );
    const found = items.find((/** @type {Approval} */ { id }) => id === openId);
    if (!found)
      throw new Error("that approval is not among the latest: look for it in the history");
    return found;
  };

  const update = inTurn(async () => {
    const answer = await get("/v1/approvals", { ...filter, limit: PAGE_LENGTH }, signal);
    listed = answer.items;
    if (!openId && listed[0] && location.hash === address) {
      openId = listed[0].id;
      window.history.replaceState(null, "", href("approvals", openId, place));
    }
    open = openId ? await readOpen() : undefined;
    columns.hidden = !open;
    none.hidden = Boolean(open);
    drawList(answer);
    if (open) drawDetail(open);

    const following = listed.find(({ id, state }) => state === "pending" && id !== openId);
    onward.hidden = history || !following || open?.state === "pending";
    onward.href = href("approvals", following?.id);
  });

  await update();
  fill(
    page.root,
    header(
      "Approvals",
      "Calls that wait for a person. An approval covers one exact request, once.",
      tabs("Show", [
        ["Waiting", href("approvals"), !history],
        ["History", href("approvals", null, { show: "history" }), history],
      ]),
    ),
    poll(signal, history ? HISTORY_POLL_MS : WAITING_POLL_MS, update),
    none,
    columns,
  );
}
