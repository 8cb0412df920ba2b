// What is known of a failure: its output, its culprit, and the checks before and after.

import { diff } from "./diff.js";
import { h } from "./dom.js";
import { count, sentence, uncoloured } from "./format.js";
import { badge, code, muted, outsideLink, panel, table, terms, when } from "./widgets.js";

const ERROR_LINE = /\b(error|fail(ed|ure|s)?|fatal|panic|assert\w*|not ok)\b|\w(Error|Exception)\b/i;
const NAMES_SHOWN = 20;

/** With a `limit`, the lines from just before the first error, or else the last ones. @param {string | null} text */
export function excerpt(text, limit = Infinity) {
  if (!text?.trim()) return h("p.muted", {}, "No output was recorded.");
  const lines = uncoloured(text).trimEnd().split("\n");
  const first = lines.findIndex((line) => ERROR_LINE.test(line));
  const start = Math.max(0, Math.min(first < 0 ? Infinity : first - 1, lines.length - limit));
  return h(
    "pre.output",
    { tabindex: limit === Infinity ? 0 : null },
    lines
      .slice(start, start + limit)
      .map((line) => h("span", { class: ERROR_LINE.test(line) ? "bad ink" : "" }, `${line}\n`)),
  );
}

/** @param {Details} incident */
export function culpritLine({ culprit, drift, drifted }) {
  if (drift)
    return h("p", {}, "Dependencies drifted", drifted.length > 0 && `: ${drifted.map(({ name }) => name).join(", ")}`);
  if (!culprit || culprit.reason) return null;
  if (!culprit.commit) return h("p", {}, muted("Broken by "), "uncommitted changes");
  return h(
    "p",
    {},
    muted("Broken by "),
    code(culprit.commit.slice(0, 7)),
    " ",
    h("bdi", {}, culprit.subject),
    culprit.author && muted(" · ", h("bdi", {}, culprit.author)),
  );
}

/** @param {Incident & Pick<Details, "pushes">} incident @returns {Child[]} */
export const forgeLinks = ({ pull, issue, pushes = [] }) => [
  pull && outsideLink(pull.url, `Pull request #${pull.number}`),
  issue && outsideLink(issue.url, `Issue #${issue.number}`),
  ...[...new Map(pushes.map((push) => [push.pull?.number, push.pull])).values()].map(
    (opened) => opened && outsideLink(opened.url, `darn's pull request #${opened.number}`),
  ),
];

/** @param {string[]} tests */
const names = (tests) =>
  tests.length > 0 && [
    tests.slice(0, NAMES_SHOWN).map((name) => [code(name), " "]),
    tests.length > NAMES_SHOWN && `of ${count(tests.length, "test")}`,
  ];

/** @param {Details} incident */
export const failurePanel = (incident) =>
  panel(
    "What broke",
    terms([
      ["Failed check", incident.failed_check && code(incident.failed_check)],
      ["Failed tests", names(incident.failed_tests)],
      ["Failing already", names(incident.known_failures)],
    ]),
    excerpt(incident.excerpt),
    culpritLine(incident) ?? (incident.culprit?.reason && h("p.muted", {}, `No culprit: ${incident.culprit.reason}`)),
    incident.culprit?.diff &&
      h("details", {}, h("summary", {}, "The lines that broke it"), diff({ patch: incident.culprit.diff })),
  );

/** @param {Checks} checks @param {Candidate | undefined} candidate */
export function checksPanel({ before, gates }, candidate) {
  const passed = candidate?.verdict === "passed";
  return panel(
    "Checks",
    before.length === 0 && h("p.muted", {}, "No failing check was recorded."),
    before.length > 0 &&
      table(
        ["Check", "Before", candidate ? `With ${candidate.fixer}` : "After"],
        before.map(({ name, result }) => [
          name,
          code(name),
          badge(result),
          passed ? badge("passed") : muted("not confirmed"),
        ]),
      ),
    candidate && !passed && h("p.muted", {}, `Verdict: ${candidate.verdict}. `, sentence(candidate.reason)),
    gates.length > 0 && h("h3", {}, "Stages"),
    gates.length > 0 &&
      h(
        "ul.entries",
        {},
        gates.map((gate) =>
          h(
            "li",
            {},
            badge(gate.state, gate.state === "covered" ? "replaced" : undefined),
            h(
              "div",
              {},
              h("strong", {}, gate.stage),
              ` with ${gate.fixer}, `,
              when(gate.time),
              (gate.state === "passed" || !gate.reason.endsWith(" is live")) && h("p.muted", {}, gate.reason),
            ),
          ),
        ),
      ),
  );
}
