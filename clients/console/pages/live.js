// What agents are doing now.

import { get } from "../lib/api.js";
import { trafficChart } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { eventTable } from "../lib/events.js";
import { count } from "../lib/format.js";
import { onChange, poll } from "../lib/poll.js";
import { go, href } from "../lib/router.js";
import { button, card, empty, header, tabs } from "../lib/ui.js";

/** @typedef {import("../lib/router.js").Page} Page */
/** @typedef {{items: unknown[], next: string | null}} List */

const POLL_MS = 2000;
const FEED_LENGTH = 50;
const COUNTED = 100;

/** @type {Intl.DateTimeFormatOptions} */
const MINUTE = { hour: "2-digit", minute: "2-digit" };

/** @typedef {{name: string, words: string, step: number, bars: number, format: Intl.DateTimeFormatOptions}} Period */
/** @type {Period} */
const HOUR = { name: "1h", words: "hour", step: 60, bars: 60, format: MINUTE };
/** @type {Period[]} */
const PERIODS = [
  { name: "10m", words: "10 minutes", step: 10, bars: 60, format: { ...MINUTE, second: "2-digit" } },
  HOUR,
  { name: "24h", words: "24 hours", step: 1800, bars: 48, format: MINUTE },
  { name: "7d", words: "7 days", step: 14400, bars: 42, format: { weekday: "short", ...MINUTE } },
];

/** @typedef {{name: string, title: string, filter: import("../lib/api.js").Query}} Feed */
/** @type {Feed} */
const CALLS = { name: "calls", title: "Calls", filter: { type: "request" } };
/** @type {Feed[]} */
const FEEDS = [
  CALLS,
  { name: "refused", title: "Refused", filter: { decision: "deny" } },
  { name: "all", title: "All events", filter: {} },
];

/**
 * @param {string} label
 * @param {string} value
 * @param {string} note
 * @param {string} address
 * @param {string} [tone]
 */
function tile(label, value, note, address, tone = "") {
  return h("a", { class: `tile ${tone}`, href: address, "data-key": label },
    h("span", { class: "muted" }, label), h("strong", null, value), h("span", { class: "hint" }, note));
}

/** @param {List} list */
function size(list) {
  return count(list.items.length) + (list.next ? "+" : "");
}

/**
 * @param {number} part
 * @param {number} whole
 */
function share(part, whole) {
  const percent = (100 * part) / whole;
  return percent < 0.1 ? "under 0.1%" : `${Number(percent.toFixed(1))}%`;
}

/**
 * @param {Period} period
 * @param {AbortSignal} signal
 */
function totalsView(period, signal) {
  const tiles = h("div", { class: "tiles" });
  const chart = trafficChart(({ time }) =>
    go(href("audit", null, { type: "request", since: time, until: new Date(Date.parse(time) + period.step * 1000).toISOString() })));

  const draw = onChange(({ traffic: { allowed, refused, buckets }, tokens, waiting }) => {
    const since = buckets[0].time;
    const last = `in the last ${period.words}`;
    fill(tiles,
      tile("Allowed", count(allowed), last, href("audit", null, { decision: "allow", since })),
      tile("Refused", count(refused), refused ? `${share(refused, allowed + refused)} of calls` : last,
        href("audit", null, { decision: "deny", since }), refused ? "bad" : ""),
      tile("Waiting", waiting, "for a person to decide", href("approvals"), waiting === "0" ? "" : "warn"),
      tile("Active tokens", tokens, "that agents can use now", href("tokens")));
    chart.draw(buckets, period.format);
  });

  const update = async () => {
    const [traffic, tokens, waiting] = await Promise.all([
      get("/v1/audit/traffic", { step: period.step, count: period.bars }, signal),
      get("/v1/tokens", { state: "active", limit: COUNTED }, signal).then(size),
      get("/v1/approvals", { limit: COUNTED }, signal).then(size),
    ]);
    draw({ traffic, tokens, waiting });
  };
  return { tiles, chart: chart.element, update };
}

/**
 * What a newcomer should do next.
 * @param {Feed} feed
 * @param {Page} page
 */
async function nothingYet(feed, { me, signal }) {
  if (feed !== CALLS) return empty("Nothing has been refused", "A call that no rule allows will show here, with the cause.");
  const [secret] = (await get("/v1/secrets", { limit: 1 }, signal)).items;
  if (me.role !== "admin") return empty("No calls yet", "Each call that an agent makes through Locum will show here.");
  if (secret) {
    return empty("No calls yet", "Run an agent through Locum, and each call that it makes will show here.",
      `locum run --scope ${secret.name} -- my-agent`);
  }
  return empty("Start with a secret",
    [h("a", { href: href("secrets") }, "Add an API key"), ", and agents can use it without ever seeing it. Or, in a terminal:"],
    "locum secret add github");
}

/**
 * Asking for the newest, rather than for all since the last, never falls behind a busy broker.
 * @param {Feed} feed
 * @param {Page} page
 */
function feedView(feed, page) {
  const element = h("div");
  const draw = onChange((events) => fill(element, eventTable(events, "Recent activity")));
  const update = async () => {
    const { items } = await get("/v1/audit", { ...feed.filter, order: "desc", limit: FEED_LENGTH }, page.signal);
    if (items.length > 0) draw(items);
    else if (!element.hasChildNodes()) fill(element, await nothingYet(feed, page));
  };
  return { element, update };
}

/** @param {Page} page */
export async function render(page) {
  const period = PERIODS.find(({ name }) => name === page.query.get("period")) ?? HOUR;
  const feed = FEEDS.find(({ name }) => name === page.query.get("show")) ?? CALLS;
  const totals = totalsView(period, page.signal);
  const recent = feedView(feed, page);
  const update = () => Promise.all([totals.update(), recent.update()]);
  await update();

  let paused = false;
  const pause = button("Pause", () => {
    paused = !paused;
    fill(pause, paused ? "Resume" : "Pause");
    page.root.classList.toggle("paused", paused);
  });

  fill(page.root,
    header("Live", "Every call that agents make through Locum, as it ends.",
      tabs("Period", PERIODS.map((choice) =>
        [choice.name, href("live", null, { period: choice.name, show: feed.name }), choice === period])),
      pause),
    poll(page.signal, POLL_MS, async () => paused || update()),
    totals.tiles,
    card(null,
      h("div", { class: "row spread" },
        h("h2", null, "Traffic"),
        h("div", { class: "legend" },
          h("span", { class: "key allowed" }, "Allowed"), h("span", { class: "key refused" }, "Refused"))),
      totals.chart),
    card(null,
      h("div", { class: "row spread" },
        h("h2", { class: "pulse" }, "Recent activity"),
        tabs("Show", FEEDS.map((choice) =>
          [choice.title, href("live", null, { period: period.name, show: choice.name }), choice === feed]))),
      recent.element));
}
