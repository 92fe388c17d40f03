// Files, to and from the user's own disk.

import { h } from "./dom.js";
import { bytes } from "./format.js";
import { field } from "./ui.js";

const MAX_FILE_BYTES = 64 * 1024;
const SAVE_MS = 60_000;

/**
 * Unlike `file.text()`, this knows the UTF-16 that PowerShell writes.
 * @param {File} file
 * @returns {Promise<string>}
 */
function textOf(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

/**
 * Reads the text of a small file, or null if none was chosen.
 * @param {string} label
 * @param {import("./form.js").Options} [options]
 * @returns {import("./form.js").Field<Promise<string | null>>}
 */
export function fileField(label, { hint, ...attributes } = {}) {
  const control = h("input", { type: "file", ...attributes });
  const read = async () => {
    const file = control.files?.[0];
    if (file && file.size > MAX_FILE_BYTES) {
      throw new Error(
        `the file ${file.name} is over ${bytes(MAX_FILE_BYTES)}, so it cannot be the right one`,
      );
    }
    return file ? textOf(file) : null;
  };
  return { node: field(label, control, hint), read };
}

/**
 * @param {string} name
 * @param {BlobPart[]} parts
 */
export function save(name, parts) {
  const address = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), SAVE_MS);
}
