// Builds elements. Text gets into the page only through here, and never as markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {string | number | boolean | null | undefined | ((event: any) => unknown)} Attribute */
/** @typedef {Record<string, Attribute> | null} Attributes */

// What draws nothing, or changes how its neighbours are drawn. U+2800 is the blank of Braille.
const UNSEEN = /([\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800])/gu;

/** @param {string} character */
function spell(character) {
  const digits = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return `U+${digits.padStart(4, "0")}`;
}

/**
 * For the places that hold a string and no elements, such as a title.
 * @param {string} text
 */
export function inert(text) {
  return text.replace(UNSEEN, (character) => `<${spell(character)}>`);
}

/**
 * @param {Element} parent
 * @param {string} text
 */
function appendText(parent, text) {
  text.split(UNSEEN).forEach((part, index) => {
    const keptLayout = parent.localName === "pre" && (part === "\n" || part === "\t");
    if (index % 2 === 1 && !keptLayout) parent.append(h("span", { class: "unseen" }, spell(part)));
    else if (part) parent.append(part);
  });
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function append(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) append(parent, child);
    else if (child instanceof Node) parent.append(child);
    else if (child || child === 0) appendText(parent, String(child));
  }
}

/**
 * @param {Element} element
 * @param {Attributes} attributes
 */
function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === null || value === undefined) continue;
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name === "value") Object.assign(element, { value });
    else if (typeof value === "boolean" && !name.startsWith("aria-"))
      element.toggleAttribute(name, value);
    else if (name === "title" || name === "aria-label")
      element.setAttribute(name, inert(String(value)));
    else element.setAttribute(name, String(value));
  }
}

/**
 * An attribute whose value is a function, such as `onclick`, is a listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes = null, ...children) {
  const element = document.createElement(tag);
  append(element, children);
  assign(element, attributes);
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function svg(tag, attributes = null, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  append(element, children);
  assign(element, attributes);
  return element;
}

/**
 * Replaces the children. Focus that was on one with a `data-key` passes to its successor.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren();
  append(element, children);
  if (focused) refocus(element, focused);
}

/**
 * Focuses what has taken the place of `former` in `area`; failing that, the page.
 * @param {Element} area
 * @param {Element} former
 */
export function refocus(area, former) {
  const key = former.getAttribute("data-key");
  const successor = former.isConnected
    ? former
    : key && area.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const target = successor || area.closest("dialog, main");
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}
