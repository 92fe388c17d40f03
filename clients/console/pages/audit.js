// The audit log, in three views.

import { fill } from "../lib/dom.js";
import { href } from "../lib/router.js";
import { header, problem, tabs } from "../lib/ui.js";
import { chainView } from "./audit-chain.js";
import { reviewView } from "./audit-review.js";
import { searchView } from "./audit-search.js";

const VIEWS = [
  { name: "", title: "Search", make: searchView },
  { name: "review", title: "Access review", make: reviewView },
  { name: "chain", title: "Chain", make: chainView },
];

/** @param {import("../lib/router.js").Page} page */
export async function render(page) {
  const view = VIEWS.find(({ name }) => name === page.arg) ?? VIEWS[0];
  fill(
    page.root,
    header(
      "Audit",
      "Who was given what, why, and what they did with it.",
      tabs(
        "View",
        VIEWS.map((choice) => [choice.title, href("audit", choice.name), choice === view]),
      ),
    ),
    await view.make(page).catch(problem),
  );
}
