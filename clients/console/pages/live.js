// What agents are doing now.

import { get } from "../lib/api.js";
import { trafficChart } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { eventTable } from "../lib/events.js";
import { count, shell } from "../lib/format.js";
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

/**
 * @typedef {object} Period
 * @property {string} name
 * @property {string} words
 * @property {number} step The seconds in a bar.
 * @property {number} bars
 * @property {Intl.DateTimeFormatOptions} format
 */

/** @type {Period} */
const HOUR = { name: "1h", words: "hour", step: 60, bars: 60, format: MINUTE };
/** @type {Period[]} */
const PERIODS = [
  {
    name: "10m",
    words: "10 minutes",
    step: 10,
    bars: 60,
    format: { ...MINUTE, second: "2-digit" },
  },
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
function stat(label, value, note, address, tone = "") {
  return h(
    "a",
    { class: `stat ${tone}`, href: address, "data-key": label },
    h("span", { class: "muted" }, label),
    h("strong", null, value),
    h("span", { class: "hint" }, note),
  );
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
  const stats = h("div", { class: "stats" });
  const chart = trafficChart(({ time }) =>
    go(
      href("audit", null, {
        type: "request",
        since: time,
        until: new Date(Date.parse(time) + period.step * 1000).toISOString(),
      }),
    ),
  );

  const draw = onChange(({ traffic: { allowed, refused, buckets }, tokens, waiting }) => {
    const since = buckets[0].time;
    const last = `in the last ${period.words}`;
    fill(
      stats,
      stat("Allowed", count(allowed), last, href("audit", null, { decision: "allow", since })),
      stat(
        "Refused",
        count(refused),
        refused ? `${share(refused, allowed + refused)} of calls` : last,
        href("audit", null, { decision: "deny", since }),
        refused ? "bad" : "",
      ),
      stat("Waiting", waiting, "for a decision", href("approvals"), waiting === "0" ? "" : "warn"),
      stat("Active tokens", tokens, "usable now", href("tokens")),
    );
    chart.draw(buckets, period.format);
  });

  const read = async () => {
    const [traffic, tokens, waiting] = await Promise.all([
      get("/v1/audit/traffic", { step: period.step, count: period.bars }, signal),
      get("/v1/tokens", { state: "active", limit: COUNTED }, signal).then(size),
      get("/v1/approvals", { limit: COUNTED }, signal).then(size),
    ]);
    return { traffic, tokens, waiting };
  };
  return { stats, chart: chart.element, read, draw };
}

/**
 * @param {import("../lib/router.js").Me} me
 * @param {{scopes?: string[]} | undefined} secret Any, if there is one.
 */
function firstSteps(me, secret) {
  if (me.role !== "admin")
    return empty("No calls yet", "Each call that an agent makes through Locum will show here.");
  if (secret) {
    return empty(
      "No calls yet",
      "Run an agent through Locum, and each call that it makes will show here.",
      shell`locum run --scope ${secret.scopes?.[0] ?? "SCOPE"} -- my-agent`,
    );
  }
  return empty(
    "Start with a secret",
    [
      h("a", { href: href("secrets", null, { add: 1 }) }, "Add an API key"),
      ", and agents can use it without ever seeing it. Or, in a terminal:",
    ],
    "locum secret add github",
  );
}

/**
 * Asking for the newest, rather than for all since the last, never falls behind a busy broker.
 * @param {Feed} feed
 * @param {Page} page
 */
function feedView(feed, { me, signal }) {
  const element = h("div");
  const draw = onChange(({ events, secret }) => {
    if (events.length > 0) fill(element, eventTable(events, "Recent activity"));
    else if (feed === CALLS)
      fill(element, h("div", { class: "first-steps" }, firstSteps(me, secret)));
    else
      fill(
        element,
        empty(
          "Nothing has been refused",
          "A call that no rule allows will show here, with the cause.",
        ),
      );
  });
  const read = async () => {
    const { items: events } = await get(
      "/v1/audit",
      { ...feed.filter, order: "desc", limit: FEED_LENGTH },
      signal,
    );
    const secrets = events.length > 0 ? null : await get("/v1/secrets", { limit: 1 }, signal);
    return { events, secret: secrets?.items[0] };
  };
  return { element, read, draw };
}

/** @param {Page} page */
export async function render(page) {
  const period = PERIODS.find(({ name }) => name === page.query.get("period")) ?? HOUR;
  const feed = FEEDS.find(({ name }) => name === page.query.get("show")) ?? CALLS;
  const totals = totalsView(period, page.signal);
  const recent = feedView(feed, page);
  let paused = false;
  const update = async () => {
    const [counts, latest] = await Promise.all([totals.read(), recent.read()]);
    // The user may have paused while the answers were on their way.
    if (paused) return;
    totals.draw(counts);
    recent.draw(latest);
  };
  await update();

  const pause = button("Pause", () => {
    paused = !paused;
    fill(pause, paused ? "Resume" : "Pause");
    page.root.classList.toggle("paused", paused);
  });

  fill(
    page.root,
    header(
      "Live",
      "Every call that agents make through Locum, as it ends.",
      tabs(
        "Period",
        PERIODS.map((choice) => [
          choice.name,
          href("live", null, { period: choice.name, show: feed.name }),
          choice === period,
        ]),
      ),
      pause,
    ),
    poll(page.signal, POLL_MS, update, { held: () => paused }),
    totals.stats,
    h(
      "section",
      { class: "card traffic" },
      h(
        "div",
        { class: "row spread" },
        h("h2", null, "Traffic"),
        h(
          "div",
          { class: "legend" },
          h("span", { class: "key allowed" }, "Allowed"),
          h("span", { class: "key refused" }, "Refused"),
        ),
      ),
      totals.chart,
    ),
    card(
      null,
      h(
        "div",
        { class: "row spread" },
        h("h2", { class: "pulse" }, "Recent activity"),
        tabs(
          "Show",
          FEEDS.map((choice) => [
            choice.title,
            href("live", null, { period: period.name, show: choice.name }),
            choice === feed,
          ]),
        ),
      ),
      recent.element,
    ),
  );
}
