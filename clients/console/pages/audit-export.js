// Saves the log, or what a search finds, as a file.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { save } from "../lib/files.js";
import { count, plural } from "../lib/format.js";
import { button, notice, problem, wasAborted } from "../lib/ui.js";

/** @typedef {import("../lib/api.js").Query} Query */

// A browser holds the whole file before it saves any.
const MAX_EXPORT_BYTES = 512 * 1024 * 1024;

/**
 * Nothing is saved until the last page is in, so a failure leaves no file that looks whole.
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {(events: number) => void} progress
 */
async function collect(query, signal, progress) {
  const parts = [];
  let [events, size] = [0, 0];
  let page;
  do {
    page = await get("/v1/audit/export", { ...query, cursor: page?.next }, signal);
    const part = new Blob([page.text]);
    parts.push(part);
    size += part.size;
    if (size > MAX_EXPORT_BYTES)
      throw new Error(
        "this is too much for a browser: narrow the search, or use locum audit export",
      );
    progress((events += page.events));
  } while (page.next);
  return { parts, events, provable: page.provable };
}

/**
 * @param {Query} filters
 * @param {AbortSignal} left Aborted when the page is left.
 */
export function exporter(filters, left) {
  const status = h("div", { role: "status" });
  let running = new AbortController();
  left.addEventListener("abort", () => running.abort());

  /** @param {"jsonl" | "csv"} format */
  const run = async (format) => {
    running.abort();
    running = new AbortController();
    const counter = h("span", { "aria-live": "off" });
    const stop = () => {
      running.abort();
      fill(status, notice("plain", "Stopped. Nothing was saved."));
    };
    fill(status, h("div", { class: "row" }, "Exporting…", counter, button("Stop", stop, "quiet")));
    try {
      const { parts, events, provable } = await collect(
        { ...filters, format },
        running.signal,
        (done) => fill(counter, count(done)),
      );
      if (events === 0)
        return fill(status, notice("plain", "No event matches, so nothing was saved."));
      const name = `locum-audit-${new Date().toISOString().slice(0, 10)}.${format}`;
      save(name, parts);
      fill(
        status,
        notice(
          "ok",
          `Exported ${plural(events, "event")}. `,
          provable && format === "jsonl"
            ? [
                "Check it anywhere with ",
                h("code", null, `locum audit verify ${name} --key KEY`),
                ".",
              ]
            : "It carries no proof: only JSON Lines of an unbroken range of the log does.",
        ),
      );
    } catch (error) {
      if (!wasAborted(error)) fill(status, problem(error));
    }
  };
  return {
    jsonl: button("Export JSON Lines", () => run("jsonl")),
    csv: button("Export CSV", () => run("csv")),
    status,
  };
}
