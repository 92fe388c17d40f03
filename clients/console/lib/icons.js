import { svg } from "./dom.js";

// Strokes on a grid of 20 by 20.
const PATHS = {
  live: "M2 10h3l2.5-6 5 12 2.5-6h3",
  approvals: "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15zM6.8 10.2l2.2 2.2 4.2-4.6",
  tokens: "M3 3h6v4H3zM11 8.5h6v3.5h-6zM11 14.5h6V18h-6zM6 7v9.2h5M6 10.2h5",
  secrets: "M4.5 9h11v8.5h-11zM7 9V6a3 3 0 0 1 6 0v3M10 12.5v1.5",
  scopes: "M10 2.5l6.5 2.3v5c0 3.7-2.7 6.4-6.5 7.7-3.8-1.3-6.5-4-6.5-7.7v-5z",
  audit: "M4.5 2.5h8l3 3v12h-11zM7.5 8h5M7.5 11h5M7.5 14h3",
  identities:
    "M10 3a3.2 3.2 0 1 0 0 6.4A3.2 3.2 0 0 0 10 3zM3.5 17c.6-3 3.2-4.5 6.5-4.5s5.9 1.5 6.5 4.5",
  chevron: "M7.5 5l5 5-5 5",
  inbox: "M2.5 11l2.5-7h10l2.5 7v5h-15zM2.5 11H7l1 2h4l1-2h4.5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 20 20", "aria-hidden": true },
    svg("path", { d: PATHS[name] }),
  );
}
