// Keeps part of a page up to date.

import { fill, h } from "./dom.js";
import { notice, problem } from "./ui.js";

const SLOW_MS = 10000;
const STALE = "What you see may be out of date.";

/**
 * Calls `update` with a pause between calls, while the tab is in view, until `signal` aborts.
 * Returns an element that shows why the last call failed, so that old data never passes for new.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<unknown>} update
 * @param {object} [options]
 * @param {boolean} [options.always] At once, and out of view too.
 * @param {() => boolean} [options.held] No call is made while this is true.
 */
export function poll(signal, pauseMs, update, { always = false, held = () => false } = {}) {
  const status = h("div", { class: "staleness" });
  const attempt = async () => {
    const slow = setTimeout(
      () => fill(status, notice("warn", `The broker is slow to answer. ${STALE}`)),
      SLOW_MS,
    );
    try {
      await update();
      fill(status);
    } catch (error) {
      const shown = problem(error);
      shown.append(` ${STALE} Still trying.`);
      if (!signal.aborted && status.textContent !== shown.textContent) fill(status, shown);
    }
    clearTimeout(slow);
  };
  const turn = async () => {
    if (signal.aborted) return;
    if (!held() && (always || !document.hidden)) await attempt();
    setTimeout(turn, pauseMs);
  };
  setTimeout(turn, always ? 0 : pauseMs);
  return status;
}

/**
 * Wraps `update` so that its calls never overlap, and an old answer never replaces a newer one.
 * @param {() => Promise<void>} update
 */
export function inTurn(update) {
  let last = Promise.resolve();
  return () => (last = last.then(update, update));
}

/**
 * Wraps `draw` so that it runs only for new data, which leaves a selection or a click undisturbed.
 * @template Data
 * @param {(data: Data) => void} draw
 * @returns {(data: Data) => void}
 */
export function onChange(draw) {
  let drawn = "";
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) draw(data);
    drawn = text;
  };
}
