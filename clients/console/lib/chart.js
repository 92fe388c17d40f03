// Allowed and refused calls as stacked bars.

import { fill, h } from "./dom.js";
import { count } from "./format.js";

/** @typedef {{time: string, allowed: number, refused: number}} Bucket */

const TIME_LABELS = 6;

/**
 * The least of 2, 4, 6, 8, 10, 20, 40, … that is not below `most`, so that its half is whole.
 * @param {number} most
 */
function axisTop(most) {
  const step = 2 * 10 ** Math.floor(Math.log10(Math.max(most - 1, 1)));
  return Math.max(Math.ceil(most / step) * step, 2);
}

/**
 * @param {Bucket} bucket
 * @param {Intl.DateTimeFormatOptions} format
 */
function when(bucket, format) {
  return new Date(bucket.time).toLocaleString("en-GB", format);
}

/**
 * @param {"allowed" | "refused"} kind
 * @param {Bucket} bucket
 * @param {number} top
 */
function segment(kind, bucket, top) {
  if (bucket[kind] === 0) return null;
  const element = h("div", { class: kind });
  element.style.height = `${(100 * bucket[kind]) / top}%`;
  return element;
}

/**
 * The pointer or the arrow keys choose a bar, whose numbers are then shown and spoken.
 * @param {(bucket: Bucket) => void} open Called for a click on a bar, or Enter.
 */
export function trafficChart(open) {
  const scale = h("div", { class: "chart-scale", "aria-hidden": true });
  const times = h("div", { class: "chart-times", "aria-hidden": true });
  const tip = h("div", { class: "chart-tip", "aria-hidden": true, hidden: true });
  const bars = h("div", {
    class: "chart-bars",
    tabindex: 0,
    role: "slider",
    "aria-label": "Calls over time",
    "aria-valuemin": 0,
  });
  /** @type {Bucket[]} */
  let buckets = [];
  /** @type {Intl.DateTimeFormatOptions} */
  let format = {};
  /** @type {number | null} */
  let chosen = null;

  /** @param {number | null} index */
  const choose = (index) => {
    const last = buckets.length - 1;
    chosen = index === null ? null : Math.min(Math.max(index, 0), last);
    const bucket = buckets[chosen ?? last];
    if (!bucket) return;
    const [allowed, refused] = [
      `${count(bucket.allowed)} allowed`,
      `${count(bucket.refused)} refused`,
    ];

    bars.ariaValueMax = String(last);
    bars.ariaValueNow = String(chosen ?? last);
    bars.ariaValueText = `From ${when(bucket, format)}: ${allowed}, ${refused}`;
    [...bars.children].forEach((bar, place) => bar.classList.toggle("chosen", place === chosen));
    tip.hidden = chosen === null;
    tip.style.setProperty("--at", String(((chosen ?? last) + 0.5) / buckets.length));
    tip.classList.toggle("leftward", (chosen ?? last) > last / 2);
    fill(
      tip,
      h("strong", null, when(bucket, format)),
      h("span", { class: "key allowed" }, allowed),
      h("span", { class: "key refused" }, refused),
    );
  };

  const openChosen = () =>
    chosen !== null && buckets[chosen] && open(/** @type {Bucket} */ (buckets[chosen]));

  /** @param {MouseEvent} event */
  const point = (event) => {
    const { left, width } = bars.getBoundingClientRect();
    choose(Math.floor(((event.clientX - left) / width) * buckets.length));
  };

  bars.addEventListener("pointermove", point);
  bars.addEventListener("pointerup", (event) => {
    point(event);
    // A finger cannot hover, so its tap only shows the numbers.
    if (event.pointerType === "mouse" && event.button === 0) openChosen();
  });
  bars.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && choose(null));
  bars.addEventListener("focus", () => choose(chosen ?? buckets.length));
  bars.addEventListener("blur", () => choose(null));
  bars.addEventListener("keydown", (event) => {
    const from = chosen ?? buckets.length;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: buckets.length }[
      event.key
    ];
    if (event.key === "Enter") openChosen();
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    choose(to);
  });

  /**
   * @param {Bucket[]} latest
   * @param {Intl.DateTimeFormatOptions} timeFormat
   */
  const draw = (latest, timeFormat) => {
    const top = axisTop(Math.max(...latest.map((bucket) => bucket.allowed + bucket.refused)));
    const labelled = latest.filter(
      (_, index) => index % Math.ceil(latest.length / TIME_LABELS) === 0,
    );
    [buckets, format] = [latest, timeFormat];
    fill(
      scale,
      [top, top / 2, 0].map((value) =>
        h("span", null, value.toLocaleString("en", { notation: "compact" })),
      ),
    );
    fill(
      bars,
      latest.map((bucket) =>
        h("div", null, segment("refused", bucket, top), segment("allowed", bucket, top)),
      ),
    );
    fill(
      times,
      labelled.map((bucket) => h("span", null, when(bucket, format))),
    );
    choose(chosen);
  };

  return {
    element: h(
      "div",
      { class: "chart" },
      scale,
      h("div", { class: "chart-plot" }, bars, tip),
      times,
    ),
    draw,
  };
}
