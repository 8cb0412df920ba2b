// An incident's log, followed as it grows.

import { get, messageOf } from "./api.js";
import { append, h, update } from "./dom.js";
import { uncoloured } from "./format.js";
import { poll } from "./live.js";
import { transcriptText } from "./transcript.js";
import { filter, panel } from "./widgets.js";

const CHARACTERS_KEPT = 1_000_000;

/** @type {{key: string, element: HTMLElement, stop: AbortController} | null} */
let following = null;

function stopFollowing() {
  following?.stop.abort();
  following = null;
}

/** Scrolls along, unless the reader has scrolled up. @param {HTMLElement} output @param {string} text */
function extend(output, text) {
  const atEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 24;
  append(output, uncoloured(text));
  let excess = (output.textContent?.length ?? 0) - CHARACTERS_KEPT;
  const isCut = excess > 0;
  for (let first = output.firstChild; first && excess > 0; first = output.firstChild) {
    const length = first.textContent?.length ?? 0;
    if (first instanceof Text && length > excess) first.deleteData(0, excess);
    else first.remove();
    excess -= length;
  }
  if (atEnd) requestAnimationFrame(() => (output.scrollTop = output.scrollHeight));
  return isCut;
}

/** @param {number} id @param {string | null} transcript @param {string} key */
function follow(id, transcript, key) {
  const stop = new AbortController();
  const output = h("pre.output.log", { tabindex: 0, "aria-label": "Log text" });
  const status = h("p.muted", {}, "Loading…");
  let offset = 0;
  let isCut = false;

  /** @param {AbortSignal} signal */
  async function step(signal) {
    /** @type {{log: string, offset: number, open: boolean}} */
    const reply = await get(`/incidents/${id}/logs`, { offset, transcript, wait: 25 }, signal);
    offset = reply.offset;
    isCut = extend(output, transcript ? transcriptText(reply.log) : reply.log) || isCut;
    update(status, [
      reply.open ? "Following live." : offset ? "The log is complete." : "There is no log.",
      isCut && ` Only its end is shown: darn logs ${id} has all.`,
    ]);
    return reply.open || reply.log !== "";
  }
  poll(step, (error) => update(status, `Cannot read the log: ${messageOf(error)}`), stop.signal);
  return { key, stop, element: h("div.stack", {}, output, status) };
}

/** Fills the element with `data-log`, once the page is there. @param {HTMLElement} view */
export function followLog(view) {
  const slot = view.querySelector("[data-log]");
  if (!(slot instanceof HTMLElement)) return stopFollowing();
  const { log: id = "", transcript = null, key = "" } = slot.dataset;
  if (following?.key === key && following.element.isConnected) return;
  stopFollowing();
  following = follow(Number(id), transcript, key);
  slot.replaceChildren(following.element);
}

/** @param {Route} route @param {Details} incident */
export function logPanel(route, { id, transcripts, state }) {
  const transcript = transcripts.find((name) => name === route.query.get("transcript"));
  // A retry opens an incident again, and its log with it.
  const isOpen = ["queued", "repairing", "promoting", "waiting"].includes(state);
  return panel(
    "Log",
    transcripts.length > 0 &&
      filter(route, "transcript", "Log to show", [
        ["", "The incident's log"],
        ...transcripts.map((name) => [name, `Transcript of ${name.replace(/^(\d+)\/(.*)\.jsonl$/, "$2, race $1")}`]),
      ]),
    h("div", {
      "data-log": id,
      "data-transcript": transcript,
      "data-key": `${id} ${transcript} ${isOpen}`,
      "data-keep": true,
    }),
  );
}
