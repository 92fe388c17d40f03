// Numbers, times and commands, as people write them.

/** @type {[string, number][]} */
const TIME_UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * Exact, as in "1 h 30 min".
 * @param {number} seconds
 */
export function duration(seconds) {
  const parts = [];
  let left = Math.round(seconds);
  for (const [unit, size] of TIME_UNITS) {
    if (left >= size) parts.push(`${Math.floor(left / size)} ${unit}`);
    left %= size;
  }
  return parts.join(" ") || "0 s";
}

/**
 * Rough, as in "3 min ago" and "in 2 h".
 * @param {string} instant
 */
export function relative(instant) {
  const ahead = (Date.parse(instant) - Date.now()) / 1000;
  const seconds = Math.abs(ahead);
  if (seconds < 5) return "just now";
  const [unit, size] = TIME_UNITS.find(([, size]) => seconds >= size * 1.5) ?? ["s", 1];
  const span = `${Math.round(seconds / size)} ${unit}`;
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

/**
 * In the browser's time zone, with the day unless that is today.
 * @param {string | number} instant
 */
export function clock(instant) {
  const date = new Date(instant);
  const now = new Date();
  const time = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === now.toDateString()) return time;
  const year = date.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year })} ${time}`;
}

/**
 * With the year and the zone, for a record that is read later or elsewhere.
 * @param {string} instant
 */
export function fullDate(instant) {
  return new Date(instant).toLocaleString("en-GB", {
    day: "numeric",
    month: "short",
    year: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    timeZoneName: "short",
  });
}

/**
 * A template tag for a command that the user may paste: each value stays one word to a shell.
 * @param {TemplateStringsArray} fixed
 * @param {...string} values
 */
export function shell(fixed, ...values) {
  const words = values.map((value) =>
    /^[\w.:-]+$/.test(value) ? value : `'${value.replaceAll("'", "'\\''")}'`,
  );
  return String.raw({ raw: fixed }, ...words);
}

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), units.length - 1);
  return `${power ? (size / 1024 ** power).toFixed(1) : size} ${units[power]}`;
}

/**
 * The broker's messages start in lower case and have no full stop.
 * @param {string} text
 */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}
