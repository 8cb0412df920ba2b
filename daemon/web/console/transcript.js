// A model's transcript, which is stored as lines of JSON, laid out as `darn logs --transcript` does.

const DEEPEST_INDENT = 12;

/** @param {string} key @param {unknown} value @param {string} indent @returns {string} */
function fieldText(key, value, indent) {
  const nests = indent.length < DEEPEST_INDENT;
  if (value === null || value === false || value === "") return "";
  if (Array.isArray(value) && nests) return value.map((item) => fieldText(key, item, indent)).join("");
  if (typeof value === "object" && nests) return `${indent}${key}:\n${fieldsText(value, `${indent}  `)}`;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  if (!text.includes("\n")) return `${indent}${key}: ${text}\n`;
  return `${indent}${key}:\n${text.trimEnd().replace(/^/gm, `${indent}  `)}\n`;
}

/** @param {object} fields @param {string} indent */
const fieldsText = (fields, indent) =>
  Object.entries(fields)
    .map(([key, value]) => fieldText(key, value, indent))
    .join("");

/** @param {string} line */
function entryText(line) {
  try {
    const { time, type, ...fields } = JSON.parse(line);
    if (typeof type === "string") return `${time} ${type}\n${fieldsText(fields, "  ")}`;
  } catch {
    // It is shown as it is.
  }
  return `  ${line}\n`;
}

/** @param {string} lines */
export const transcriptText = (lines) => lines.split("\n").filter(Boolean).map(entryText).join("");
