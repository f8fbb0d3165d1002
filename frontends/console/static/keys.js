// Keyboard shortcuts. An element's data-key names the keys that press or focus it, and j and k move between those with data-row.

let prefix = "";

/** @param {number} step */
function move(step) {
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-row]")]);
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const next = at < 0 ? rows.at(Math.min(step, 0)) : rows[at + step];
  next?.focus();
}

/**
 * @param {string} keys
 * @returns {boolean} Whether they mean anything.
 */
function press(keys) {
  const target = [...document.querySelectorAll("[data-key]")].find((element) => element.getAttribute("data-key") === keys && element.checkVisibility());
  if (target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement) target.focus();
  else if (target instanceof HTMLElement) target.click();
  else if (keys === "j" || keys === "k") move(keys === "j" ? 1 : -1);
  else return keys === "g";
  return true;
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.isComposing) return;
  if (target instanceof HTMLTextAreaElement && key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    /** @type {HTMLElement | null | undefined} */ (target.form?.querySelector("button.primary"))?.click();
  } else if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
    if (key === "Escape") target.blur();
  } else if (!event.ctrlKey && !event.metaKey && !event.altKey) {
    if (press(prefix + key)) event.preventDefault();
    prefix = key === "g" && !prefix ? "g " : "";
  }
});
