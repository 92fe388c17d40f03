// Light or dark: the system's choice, unless the user has made one.

import { h } from "./dom.js";

const THEME_ITEM = "locum.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_ITEM) ?? "auto";
}

export function themePicker() {
  const picker = h(
    "select",
    { "aria-label": "Theme", value: document.documentElement.dataset.theme },
    ["Auto", "Light", "Dark"].map((name) => h("option", { value: name.toLowerCase() }, name)),
  );
  picker.addEventListener("change", () => {
    localStorage.setItem(THEME_ITEM, picker.value);
    applyTheme();
  });
  return picker;
}
