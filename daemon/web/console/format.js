// Numbers, times and names in words.

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Models are priced in the operator's currency, which darn does not know. @param {number} micros */
export const money = (micros) => (micros / 1e6).toFixed(micros && micros < 10_000 ? 4 : 2);

/** @param {string} time */
export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 60 ? "just now" : seconds < 120 ? "1 min ago" : `${duration(seconds)} ago`;
}

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23", timeStyle: "medium" });

/** @param {string | number} time */
export const dated = (time) =>
  `${new Date(time).toLocaleDateString([], { month: "short", day: "numeric" })}, ${clock(time)}`;

/** @param {string} ref */
export const branch = (ref) => ref.replace(/^refs\/heads\//, "");

/** @param {string | null | undefined} digest */
export const short = (digest) => digest?.slice(0, 12) ?? "";

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Drops a terminal's colours, and the carriage returns of its line ends. @param {string} text */
export const uncoloured = (text) => text.replace(/\x1b\[[0-9;]*[mK]/g, "").replace(/\r+(\n|$)/g, "$1");
