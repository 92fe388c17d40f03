// The pages, in the order of the menu. A role starts at the first that it may see.
// The broker enforces the roles; these lists only hide what it would refuse.

/** @typedef {import("../lib/router.js").Page} Page */

/**
 * @typedef {object} PageEntry
 * @property {import("../lib/icons.js").IconName} name
 * @property {string} title
 * @property {import("../lib/router.js").Me["role"][]} roles
 * @property {() => Promise<{render: (page: Page) => Promise<void>}>} load
 */

/** @type {PageEntry[]} */
export const PAGES = [
  { name: "live", title: "Live", roles: ["admin", "auditor"], load: () => import("./live.js") },
  {
    name: "approvals",
    title: "Approvals",
    roles: ["admin", "auditor", "approver"],
    load: () => import("./approvals.js"),
  },
  {
    name: "tokens",
    title: "Tokens",
    roles: ["admin", "auditor", "agent"],
    load: () => import("./tokens.js"),
  },
  {
    name: "secrets",
    title: "Secrets",
    roles: ["admin", "auditor"],
    load: () => import("./secrets.js"),
  },
  {
    name: "scopes",
    title: "Scopes",
    roles: ["admin", "auditor", "agent"],
    load: () => import("./scopes.js"),
  },
  {
    name: "identities",
    title: "Identities",
    roles: ["admin", "auditor"],
    load: () => import("./identities.js"),
  },
  { name: "audit", title: "Audit", roles: ["admin", "auditor"], load: () => import("./audit.js") },
];
