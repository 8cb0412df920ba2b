// Modal dialogs. What one shows is fixed when it opens.

import { Refusal, messageOf } from "./api.js";
import { byId, h, update } from "./dom.js";
import { sentence } from "./format.js";
import { refreshSoon } from "./live.js";
import { button, notice } from "./widgets.js";

const TOAST_MSEC = 8000;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} body
 * @property {string} [confirm] The label of the button that acts.
 * @property {string} [kind]
 * @property {(fields: Record<string, string>) => Promise<string>} [act] Gives a message for when it is done.
 * @property {() => Promise<string>} [outdated] Why the question no longer stands, or "". Asked after each change.
 */

/** @type {{recheck: () => Promise<void>} | null} */
export let openDialog = null;
let toastTimer = 0;

/** @param {string} message */
export function toast(message) {
  update(byId("toast"), h("p", {}, sentence(message)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update(byId("toast"), null), TOAST_MSEC);
}

/** @param {string} label @param {import("./dom.js").Attributes} attributes */
export const field = (label, attributes) => h("label", {}, label, h("input", { autocomplete: "off", ...attributes }));

/** Focus starts on a required field or on Cancel, so a stray Enter confirms nothing. @param {Question} question */
export function ask({ title, body, confirm, kind = "primary", act, outdated }) {
  if (openDialog) return;
  let busy = false;
  let objection = "";
  const status = h("div", { role: "alert" });
  const submit = h("button", { type: "submit", class: kind }, confirm);
  const cancel = button(act ? "Cancel" : "Close", () => dialog.close());
  const form = /** @type {HTMLFormElement} */ (
    h(
      "form",
      { onsubmit },
      h("h2", { id: "question" }, title),
      h("div.body", {}, body),
      status,
      h("div.buttons", {}, cancel, act && submit),
    )
  );
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-labelledby": "question" }, form));

  /** @param {Child} message */
  function show(message) {
    update(status, message);
    submit.setAttribute("aria-disabled", String(busy || objection !== ""));
    if (act) update(cancel, busy ? "Close" : "Cancel");
  }

  async function recheck() {
    if (busy || objection || !outdated) return;
    const found = await outdated();
    if (busy || !found) return;
    objection = found;
    show(notice("warn", objection));
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy || objection || !act) return;
    busy = true;
    show(notice("busy", "Working… This goes on if you close the dialog."));
    try {
      toast(await act(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)))));
      dialog.close();
    } catch (error) {
      const unknown = error instanceof Refusal && [0, 502, 504].includes(error.status);
      const message =
        sentence(messageOf(error)) + (unknown ? ". It may or may not have acted: look before you try again." : "");
      busy = false;
      if (dialog.open) show(notice("bad", message));
      else toast(message);
    }
    refreshSoon();
  }

  dialog.addEventListener("close", () => {
    dialog.remove();
    openDialog = null;
    refreshSoon();
  });
  openDialog = { recheck };
  document.body.append(dialog);
  dialog.showModal();
  ([...dialog.querySelectorAll("input")].find((input) => input.required) ?? cancel).focus();
  if (outdated) refreshSoon();
}
