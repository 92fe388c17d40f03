// Keeps part of a page up to date.

import { fill, h } from "./dom.js";
import { problem } from "./ui.js";

/**
 * Calls `update` with a pause between calls, while the tab is in view, until `signal` aborts.
 * Returns an element that shows why the last call failed, so that old data never passes for new.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<unknown>} update
 * @param {{always?: boolean}} [options] `always`: at once, and out of view too.
 */
export function poll(signal, pauseMs, update, { always = false } = {}) {
  const status = h("div");
  const turn = async () => {
    if (signal.aborted) return;
    try {
      if (always || !document.hidden) await update();
      fill(status);
    } catch (error) {
      const shown = problem(error);
      shown.append(" What you see may be out of date. Still trying.");
      if (!signal.aborted && status.textContent !== shown.textContent) fill(status, shown);
    }
    setTimeout(turn, pauseMs);
  };
  setTimeout(turn, always ? 0 : pauseMs);
  return status;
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
