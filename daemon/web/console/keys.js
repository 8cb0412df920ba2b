// Keyboard shortcuts. None of them changes anything: at most it opens the dialog that asks.

import { ask, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { terms } from "./widgets.js";

/** @typedef {{page: string, title: string, key: string}} Destination */

/** @param {Destination[]} pages */
export const showShortcuts = (pages) =>
  ask({
    title: "Keyboard shortcuts",
    body: h(
      "div.shortcuts",
      {},
      terms([
        ["j, k", "Next and previous incident"],
        ["Enter", "Open it"],
        ["a", "Approve…"],
        ["r", "Reject…"],
        ["u", "Roll back…"],
        ["e", "Retry…"],
        ["c", "Create a sandbox…"],
        ...pages.map(({ key, title }) => /** @type {[string, string]} */ ([`g ${key}`, title])),
        ["t", "Next theme"],
        ["Esc", "Close a dialog"],
        ["?", "This list"],
      ]),
    ),
  });

/** @param {number} step */
function move(step) {
  const items = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("main [data-item]")]);
  const focused = document.activeElement;
  const from = focused?.closest("[data-scope]")?.querySelector("[data-item]") ?? focused;
  const item = items[Math.max(0, Math.min(items.findIndex((one) => one === from) + step, items.length - 1))];
  item?.focus({ preventScroll: true });
  (item?.closest("[data-scope]") ?? item)?.scrollIntoView({ block: "nearest" });
}

/** A button inside a card answers only while the focus is in that card. @param {string} key */
function press(key) {
  const scope = document.activeElement?.closest("[data-scope]");
  for (const button of document.querySelectorAll("button[aria-keyshortcuts]")) {
    const owner = button.closest("[data-scope]");
    if (button.getAttribute("aria-keyshortcuts") !== key || (owner && owner !== scope)) continue;
    /** @type {HTMLElement} */ (button).click();
    return true;
  }
  return false;
}

/** @param {Destination[]} pages */
export function listenForKeys(pages) {
  let previous = "";
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (openDialog || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target instanceof Element && target.matches("input, select, textarea")) return;
    const isJump = previous === "g";
    const destination = pages.find((page) => page.key === key);
    previous = key;
    if (isJump && destination) location.hash = `#/${destination.page}`;
    else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
    else if (isJump || !press(key)) return;
    event.preventDefault();
  });
}
