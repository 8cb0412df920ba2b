// Last night's outcomes.

import { caller, get } from "./api.js";
import { barChart, columnChart, legend } from "./charts.js";
import { h } from "./dom.js";
import { count, dated, duration, money } from "./format.js";
import { blockers, empty, filter, heading, incidentTable, muted, panel, projectFilter, tone } from "./widgets.js";

const HOUR_MSEC = 3_600_000;
const MOST_COLUMNS = 48;
const PERIODS = [
  ["", "Last night"],
  ["24h", "Last 24 hours"],
  ["168h", "Last 7 days"],
  ["720h", "Last 30 days"],
];
const KINDS = [
  { label: "fixed", tone: "good" },
  { label: "rolled back or flaky", tone: "warn" },
  { label: "not fixed", tone: "bad" },
  { label: "rejected or not needed", tone: "idle" },
];

/** @param {Outcomes[]} tallies */
const partsOf = (...tallies) =>
  KINDS.map((kind) => ({
    ...kind,
    value: tallies.flatMap(Object.entries).reduce((sum, [state, n]) => sum + (tone(state) === kind.tone ? n : 0), 0),
  }));

/** @param {NightReport} report */
function timePanel({ since, until, by_hour }) {
  const start = Math.floor(Date.parse(since) / HOUR_MSEC) * HOUR_MSEC;
  const hours = Math.max(1, Math.ceil((Date.parse(until) - start) / HOUR_MSEC));
  const step = Math.ceil(hours / MOST_COLUMNS);
  const columns = Array.from({ length: Math.ceil(hours / step) }, (_, i) => {
    const inside = by_hour.filter(({ time }) => Math.floor((Date.parse(time) - start) / HOUR_MSEC / step) === i);
    return partsOf(...inside.map(({ outcomes }) => outcomes));
  });
  const title = `Incidents that ended, ${step === 1 ? "each hour" : `every ${step} hours`}`;
  return panel("Over time", columnChart(title, columns, [dated(start), dated(until)]), legend(KINDS));
}

/** @param {NightReport} report */
function outcomesPanel({ outcomes }) {
  const rows = Object.entries(outcomes)
    .filter(([, n]) => n)
    .sort((a, b) => b[1] - a[1]);
  return panel(
    "Outcomes",
    barChart(
      rows.map(([state, value]) => ({
        name: h("a", { href: `#/incidents?state=${state}` }, state.replace("-", " ")),
        parts: [{ label: state, value, tone: tone(state) }],
        note: value,
      })),
    ),
  );
}

/** @param {NightReport} report */
const projectsPanel = ({ by_project }) =>
  panel(
    "Projects",
    barChart(
      by_project.map(({ project, outcomes }) => {
        const parts = partsOf(outcomes);
        return {
          name: project,
          parts,
          note: muted(`${parts[0].value} of ${parts.reduce((sum, { value }) => sum + value, 0)} fixed`),
        };
      }),
    ),
    legend(KINDS),
  );

/** @param {NightReport} report */
function fixersPanel({ fixers }) {
  const kinds = [
    { label: "won", tone: "good" },
    { label: "passed only", tone: "busy" },
    { label: "did not pass", tone: "idle" },
  ];
  return panel(
    "Fixers",
    barChart(
      fixers.map(({ fixer, tried, passed, won }) => ({
        name: fixer,
        parts: [won, Math.max(0, passed - won), tried - passed].map((value, i) => ({ ...kinds[i], value })),
        note: muted(`won ${won} of ${tried}`),
      })),
    ),
    legend(kinds),
  );
}

/** @param {string} label @param {Child} value @param {Child} note @param {string} [kind] */
const figure = (label, value, note, kind) =>
  h(
    "div.card",
    {},
    h("span", {}, label),
    h("strong", { class: value && kind ? `${kind} ink` : "" }, value),
    muted(note),
  );

/** @type {View} */
export async function overviewView(route) {
  const { project, since } = Object.fromEntries(route.query);
  /** @type {NightReport} */
  const report = await get("/report", { project, since });
  const { counts, cost, usage } = report;
  const left = [...report.rolled_back, ...report.unfixed].sort((a, b) => b.id - a.id);

  return [
    heading(
      "Overview",
      `Since ${dated(report.since)}.`,
      projectFilter(route),
      filter(route, "since", "Period", PERIODS),
    ),
    blockers(report.alerts, caller.projects),
    h(
      "div.figures",
      {},
      figure("Waiting now", counts.waiting, h("a", { href: "#/queue" }, "Open the queue"), "warn"),
      figure("Need a person", counts.needs_human, "where darn stopped", "bad"),
      figure("Fixed", counts.promoted + counts.fixed, `${counts.promoted} promoted`, "good"),
      figure("Not fixed", counts.unfixed + counts.rolled_back, `${counts.rolled_back} rolled back`),
      figure("Model cost", money(cost.micros), count(cost.tokens, "token")),
      figure("CPU time", duration(usage.cpu_seconds), "in sandboxes"),
    ),
    Object.values(report.outcomes).some(Boolean)
      ? h("div.halves", {}, outcomesPanel(report), projectsPanel(report), timePanel(report), fixersPanel(report))
      : empty("A quiet night", "No incident ended in this period."),
    left.length > 0 && panel("Left unfixed", incidentTable(left)),
  ];
}
