// The small parts that pages share.

import { caller, queryText } from "./api.js";
import { h, plain } from "./dom.js";
import { ago, branch, count, dated, duration, sentence, short } from "./format.js";

/** @type {Record<Tone, string>} */
const STATES_BY_TONE = {
  good: "promoted verified passed green approve promote",
  bad: "failed unfixed infra needs-human refused timeout oom disk-full error stuck worse failing gate-failed undo-failed",
  warn: "waiting flaky rolled-back undone undoing rollback undo pause",
  busy: "repairing promoting running applying",
  idle: "",
};

/** @type {Record<string, string>} */
const FLAGS = {
  "changes-tests": "It edits, skips or loses tests.",
  "changes-check": "It edits how the check runs.",
  revert: "No fix was found, only the lines that are the cause. It undoes all or part of someone's commit.",
  executable: "It adds an executable file.",
  guess: "The checks pass, but cannot show that it is what the author meant.",
};

/** @type {Record<string, string>} */
const ALERTS = { notify: "Notifications fail for the channel", breaker: "The breaker is open for the model" };

/** @type {Record<string, string>} */
const STAGE_MARKS = { passed: "✓", failed: "✕", undone: "↩", waiting: "●", running: "…", skipped: "–" };

/** @param {string} state */
export const tone = (state) =>
  Object.entries(STATES_BY_TONE).find(([, states]) => states.split(" ").includes(state))?.[0] ?? "idle";

/** @param {string} state @param {string} [label] */
export const badge = (state, label) => h("span.badge", { class: tone(state) }, label ?? state.replace("-", " "));

/** @param {Child} text */
export const code = (text) => h("code", {}, text);

/** @param {Child[]} text */
export const muted = (...text) => h("span.muted", {}, text);

/** @param {Tone} kind @param {Child[]} text */
export const notice = (kind, ...text) => h("p.notice", { class: kind }, text);

/** @param {string} time @param {(time: string) => string} spell */
export const when = (time, spell = ago) => h("time", { datetime: time, title: dated(time) }, spell(time));

/** A row of facts. @param {Child[]} items */
export const facts = (...items) =>
  h(
    "div.facts",
    {},
    items.filter(Boolean).map((item) => h("span", {}, item)),
  );

/** Terms and their values; those without a value are left out. @param {[string, Child][]} rows */
export const terms = (rows) =>
  h(
    "dl",
    {},
    rows.filter(([, value]) => value).map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
  );

/** @param {string} title @param {Child} summary @param {Child[]} tools */
export const heading = (title, summary, ...tools) =>
  h("div.heading", {}, h("div", {}, h("h1", {}, title), h("p.muted", {}, summary)), h("div.buttons", {}, tools));

/** @param {string} title @param {Child[]} content */
export const panel = (title, ...content) =>
  h("section.card", { "data-key": title, "aria-label": title }, h("h2", {}, title), content);

/** @param {string} title @param {Child[]} text */
export const empty = (title, ...text) => h("div.card.empty", {}, h("h2", {}, title), h("p.muted", {}, text));

/** @param {number} id @param {Child} [label] */
export const incidentLink = (id, label) => h("a", { href: `#/incidents/${id}`, "data-item": true }, label ?? `#${id}`);

/** @param {Incident} incident */
export const place = (incident) => [h("bdi", {}, incident.project), muted(" / "), h("bdi", {}, branch(incident.ref))];

/** Addresses come from forges, so anything but http(s) stays text. @param {string | null | undefined} url @param {Child} label */
export const outsideLink = (url, label) =>
  url && /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, label) : label;

/**
 * One that is `unavailable`, which says why, can still be focused and read.
 * @param {string} label @param {() => unknown} act
 * @param {{kind?: string, key?: string, unavailable?: string}} options
 */
export const button = (label, act, { kind, key, unavailable } = {}) =>
  h(
    "button",
    {
      type: "button",
      class: kind,
      title: unavailable || null,
      "data-key": label,
      "aria-keyshortcuts": key,
      "aria-disabled": unavailable ? "true" : null,
      onclick: () => unavailable || act(),
    },
    label,
  );

/** On a phone each row becomes a block, with the column names as labels. @param {string[]} columns @param {[string | number, ...Child[]][]} rows A key, then the cells. */
export const table = (columns, rows) =>
  h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map(([key, ...cells]) =>
        h(
          "tr",
          { "data-key": key },
          cells.map((cell, i) => h("td", { "data-label": columns[i] }, cell ? h("div", {}, cell) : null)),
        ),
      ),
    ),
  );

/** @param {Route} route @param {import("./api.js").Query} changes */
export const routeWith = (route, changes) =>
  `#/${route.page}${route.id && `/${route.id}`}${queryText({ ...Object.fromEntries(route.query), ...changes })}`;

/** A menu that sets one parameter of the page's address. @param {Route} route @param {string} name @param {string} label @param {string[][]} choices Values and their labels. */
export function filter(route, name, label, choices) {
  const chosen = route.query.get(name) ?? "";
  /** @type {import("./dom.js").Handler} */
  const onchange = (_, menu) => {
    location.hash = routeWith(route, { [name]: /** @type {HTMLSelectElement} */ (menu).value, before: null });
  };
  return h(
    "select",
    { "aria-label": label, "data-key": name, onchange },
    choices.map(([value, text]) =>
      h(
        "option",
        { value, selected: value === chosen, "data-key": `${value} ${value === chosen}` },
        plain(text ?? value),
      ),
    ),
  );
}

/** @param {Route} route */
export const projectFilter = (route) =>
  caller.projects.length > 1 &&
  filter(route, "project", "Project", [["", "All projects"], ...caller.projects.map(({ name }) => [name])]);

/** @param {Route} route @param {number | null} next */
export const pager = (route, next) =>
  h(
    "div.buttons",
    {},
    route.query.has("before") && h("a.button", { href: routeWith(route, { before: null }) }, "Newest"),
    next !== null && h("a.button", { href: routeWith(route, { before: next }) }, "Older"),
  );

/** @param {Stage[]} stages */
export const pipeline = (stages) =>
  h(
    "ol.pipeline",
    { "aria-label": "Pipeline" },
    stages.map(({ name, state }) =>
      h(
        "li",
        { class: `${tone(state)} ${state}`, title: `${name}: ${state}` },
        h("span.mark", { role: "img", "aria-label": state }, STAGE_MARKS[state]),
        name,
      ),
    ),
  );

/** @param {string[]} flags */
export const flagBadges = (flags) => flags.map((flag) => h("span.badge.warn", { title: FLAGS[flag] }, `⚑ ${flag}`));

/** @param {string[]} flags @param {Candidate["flag_reasons"]} reasons */
export const flagNotices = (flags, reasons = []) =>
  flags.map((flag) => {
    const own = reasons.filter((why) => why.flag === flag).map((why) => `${sentence(why.reason)}.`);
    return notice("warn", h("strong", {}, `⚑ Flagged ${flag}.`), " ", [FLAGS[flag], ...own.slice(0, 5)].join(" "));
  });

/** @param {Staleness} measure */
export function staleness({ commits_behind: behind, age_seconds: age, overlap, environment_changed, stale }) {
  if (behind === null) return muted("not compared with upstream yet");
  const words = [
    behind ? `${count(behind, "commit")} behind` : "level with upstream",
    overlap.length &&
      `upstream changed ${overlap.length > 2 ? `${overlap.length} of its files` : overlap.join(" and ")}`,
    environment_changed && "the environment changed",
    age && age >= 3600 && `verified ${duration(age)} earlier`,
  ].filter(Boolean);
  const warns = stale || overlap.length || environment_changed;
  return h(
    "span",
    { class: warns ? "warn ink" : "" },
    stale ? `Stale: ${words.join(", ")}` : sentence(words.join(", ")),
  );
}

/** @param {{added: number, removed: number}} candidate */
export const size = ({ added, removed }) =>
  h("span.size", {}, h("span.good.ink", {}, `+${added}`), " ", h("span.bad.ink", {}, `−${removed}`));

/** @param {string | null | undefined} value */
export const digest = (value) => value && h("code", { title: value }, short(value));

/** @param {Incident[]} incidents */
export const incidentTable = (incidents) =>
  table(
    ["Incident", "State", "Reason", "Updated"],
    incidents.map((incident) => [
      incident.id,
      incidentLink(incident.id, [`#${incident.id} `, place(incident)]),
      badge(incident.state),
      h("span.clamp", {}, incident.reason),
      when(incident.updated),
    ]),
  );

/** What keeps darn from working. @param {Alert[]} alerts @param {Project[]} projects */
export const blockers = (alerts, projects) => [
  alerts.map(({ kind, subject, text }) => notice("bad", `${ALERTS[kind] ?? kind} ${subject}: ${text}`)),
  projects
    .filter(({ paused }) => paused)
    .map(({ name, paused_by }) =>
      notice("warn", `${name} was paused by ${paused_by}. No repair or stage starts until `, code("darn resume"), "."),
    ),
];
