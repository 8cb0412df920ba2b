// A unified diff, coloured and numbered. Every line that changes something is shown or counted.

import { h, hasUnseen } from "./dom.js";
import { count } from "./format.js";
import { notice } from "./widgets.js";

const LINES_PER_STEP = 2000;
/** A longer line counts as several. */
const LONG_LINE = 200;

/** @typedef {{kind: string, text: string, old?: number, new?: number, other?: string}} Line */

/** The counts in a hunk's header say where it ends, so content that looks like a header stays content. @param {string} patch */
export function parse(patch) {
  /** @type {Line[]} */
  const lines = [];
  let [oldLine, oldLeft, newLine, newLeft] = [0, 0, 0, 0];

  for (const raw of patch.replace(/\n$/, "").split("\n")) {
    const text = raw.slice(1);
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(raw);
    if (raw[0] === "-" && oldLeft > 0) {
      oldLeft--;
      lines.push({ kind: "del", text, old: oldLine++ });
    } else if (raw[0] === "+" && newLeft > 0) {
      newLeft--;
      lines.push({ kind: "add", text, new: newLine++ });
    } else if (raw[0] === " " && oldLeft > 0 && newLeft > 0) {
      oldLeft--;
      newLeft--;
      lines.push({ kind: "same", text, old: oldLine++, new: newLine++ });
    } else if (hunk) {
      [oldLine, oldLeft, newLine, newLeft] = hunk.slice(1).map((number) => Number(number ?? 1));
      lines.push({ kind: "hunk", text: raw });
    } else if (raw.startsWith("diff --git ")) {
      lines.push({ kind: "file", text: /^diff --git a\/(.*) b\/\1$/s.exec(raw)?.[1] ?? raw.slice(11) });
    } else if (!/^(index |--- ("?a\/|\/dev\/null)|\+\+\+ ("?b\/|\/dev\/null))/.test(raw)) {
      lines.push({ kind: "note", text: raw });
    }
  }
  pair(lines);
  return lines;
}

/** Where as many lines come as go, each is compared with its counterpart. @param {Line[]} lines */
function pair(lines) {
  for (let start = 0; start < lines.length;) {
    let middle = start;
    while (lines[middle]?.kind === "del") middle++;
    let end = middle;
    while (lines[end]?.kind === "add") end++;
    for (let i = 0; middle - start === end - middle && start + i < middle; i++) {
      lines[start + i].other = lines[middle + i].text;
      lines[middle + i].other = lines[start + i].text;
    }
    start = Math.max(end, start + 1);
  }
}

/** @param {Line} line @returns {Child} */
function marked({ text, other }) {
  if (other === undefined) return text.endsWith("\r") ? [text.slice(0, -1), h("span.muted", {}, "␍")] : text;
  const [mine, theirs] = [text, other].map((line) => line.match(/\w+|[^]/gu) ?? []);
  const most = Math.min(mine.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && mine[head] === theirs[head]) head++;
  while (head + tail < most && mine.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const end = mine.length - tail;
  const rest = marked({ kind: "", text: mine.slice(end).join("") });
  return [mine.slice(0, head).join(""), h("mark", {}, mine.slice(head, end).join("")), rest];
}

/** @param {Line} line */
function row(line) {
  if (!line.old && !line.new) return h("div", { class: line.kind }, line.text);
  const sign = line.kind === "add" ? "+" : line.kind === "del" ? "−" : "";
  return h(
    "div.line",
    { class: line.kind },
    h("span.number", {}, line.old),
    h("span.number", {}, line.new),
    h("span.sign", {}, sign),
    h("span.text", {}, marked(line)),
  );
}

/** @param {Line[]} lines @param {number} limit @returns {HTMLElement[]} */
function rows(lines, limit) {
  let room = lines.length <= limit + 3 ? limit + 3 : limit;
  const end = lines.findIndex(({ text }, i) => (room -= Math.ceil((text.length + 1) / LONG_LINE)) < 0 && i > 0);
  if (end < 0) return lines.map(row);
  const rest = lines.slice(end);
  /** @type {import("./dom.js").Handler} */
  const onclick = (_, more) => {
    more.parentElement?.focus({ preventScroll: true });
    more.replaceWith(...rows(rest, LINES_PER_STEP));
  };
  const more = h("button.more", { type: "button", onclick }, `${count(rest.length, "more line")}: show`);
  return [...lines.slice(0, end).map(row), more];
}

/** @param {string} text */
function checksum(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (Math.imul(sum, 31) + text.charCodeAt(i)) | 0;
  return sum;
}

/** @param {{patch: string, digest?: string | null}} source @param {number} limit The lines to show at first. */
export function diff({ patch, digest }, limit = 300) {
  const lines = parse(patch);
  const hides = lines.some(({ kind, text }) => kind === "add" && hasUnseen(text.replace(/\r$/, "")));
  return [
    hides &&
      notice("warn", "This patch adds invisible or text-reordering characters. Each is shown as its code point."),
    h("div.diff", { "data-key": `${digest} ${checksum(patch)}`, "data-keep": true, tabindex: -1 }, rows(lines, limit)),
  ];
}
