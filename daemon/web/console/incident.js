// One incident: the decision first, then the evidence for it.

import { actionBar, currentCandidate } from "./actions.js";
import { caller, get } from "./api.js";
import { candidatesPanel, racePanel } from "./candidates.js";
import { legend, stepChart } from "./charts.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { checksPanel, failurePanel, forgeLinks } from "./evidence.js";
import { bytes, count, dated, duration, money, sentence, short } from "./format.js";
import { logPanel } from "./logs.js";
import { isChange, submissionsPanel } from "./submissions.js";
import {
  badge,
  blockers,
  code,
  digest,
  facts,
  flagNotices,
  incidentLink,
  muted,
  notice,
  panel,
  pipeline,
  place,
  size,
  staleness,
  terms,
  when,
} from "./widgets.js";

const UNDER_REPAIR = "darn will show the failure and the candidates when the race has ended. The log follows it.";

/** @param {Details} incident */
const isUnderRepair = ({ state }) => state === "queued" || state === "repairing";

/** The patch that the reader first saw on this visit. @type {{id: number, digest: string | null} | null} */
let firstSeen = null;
addEventListener("hashchange", () => (firstSeen = null));

/** @param {number} id @param {string | null} now The digest of the patch on the page. */
function changeNotice(id, now) {
  if (firstSeen?.id !== id || !firstSeen.digest) firstSeen = { id, digest: now };
  return (
    now &&
    firstSeen.digest !== now &&
    notice(
      "warn",
      `The patch has changed since you opened this page: it was ${short(firstSeen.digest)}, and is now ${short(now)}.`,
    )
  );
}

/** @param {Details} incident @param {Candidate | undefined} shown */
const decision = (incident, shown) =>
  h(
    "section.card.fix",
    { "aria-label": "Status" },
    pipeline(incident.pipeline),
    changeNotice(incident.id, shown?.digest ?? null),
    incident.advice.map(({ command, purpose }) => h("p", {}, code(command), muted(` ${purpose}`))),
    h(
      "footer",
      {},
      h(
        "div.effect",
        {},
        incident.next && h("p", {}, h("strong", {}, "Approving will "), incident.next, "."),
        h("p", { class: incident.next && "muted" }, sentence(incident.reason)),
        isUnderRepair(incident) && h("p.muted", {}, UNDER_REPAIR),
      ),
      actionBar(incident, shown),
    ),
  );

/** @param {Details} incident @param {Candidate} shown */
const patchPanel = (incident, shown) =>
  panel(
    "Patch",
    facts(
      ["By ", h("strong", {}, shown.fixer)],
      badge(shown.verdict),
      [`${count(shown.files.length, "file")} `, size(shown)],
      digest(shown.digest),
    ),
    incident.fixer &&
      shown.fixer !== incident.fixer &&
      notice("busy", "This is not the chosen patch. ", incidentLink(incident.id, `Show the one by ${incident.fixer}.`)),
    flagNotices(shown.flags, shown.flag_reasons),
    diff(shown),
  );

/** @param {Details} incident */
function stalenessPanel({ staleness: now, staleness_history: history }) {
  const points = history.map((entry) => ({
    time: Date.parse(entry.time),
    value: entry.commits_behind ?? 0,
    tone: entry.stale ? "warn" : "busy",
    label: `${dated(entry.time)}, ${entry.gate}: ${count(entry.commits_behind ?? 0, "commit")} behind${entry.stale ? ", stale" : ""}`,
  }));
  return panel(
    "Staleness",
    h("p", {}, staleness(now)),
    points.length > 0 && [
      stepChart("Commits behind upstream", points),
      legend([
        { label: "fresh", tone: "busy" },
        { label: "stale, so verified again", tone: "warn" },
      ]),
    ],
  );
}

/** @param {Details} incident */
const costPanel = ({ cost, usage }) =>
  panel(
    "Cost",
    terms([
      [
        "Models",
        cost ? `${money(cost.micros)} for ${count(cost.tokens, "token")} in ${count(cost.turns, "turn")}` : "none used",
      ],
      ["CPU", usage && duration(usage.cpu_seconds)],
      ["Peak memory", usage && bytes(usage.peak_memory)],
      ["Disk", usage && bytes(usage.disk_bytes)],
      ["Network", usage && bytes(usage.network_bytes)],
    ]),
  );

/** @param {Details} incident */
const pushesPanel = ({ pushes = [] }) =>
  pushes.length > 0 &&
  panel(
    "Pushed commits",
    h(
      "ul.entries",
      {},
      pushes.map(({ sha, kind, branch, undone, ci }) =>
        h(
          "li",
          {},
          undone ? badge("undone") : ci && badge(ci, `CI ${ci}`),
          h("div", {}, digest(sha), ` ${kind} on `, h("bdi", {}, branch)),
        ),
      ),
    ),
  );

/** @param {Details} incident */
const historyPanel = ({ id, events }) =>
  panel(
    "History",
    h(
      "ol.entries.history",
      { tabindex: 0 },
      events.map(({ time, text }, i) => h("li", { "data-key": i }, when(time, dated), h("div", {}, text))).reverse(),
    ),
    h("a", { href: `#/audit?incident=${id}` }, "Who did what, in the audit log"),
  );

/** @type {View} */
export async function incidentView(route) {
  const path = `/incidents/${encodeURIComponent(route.id)}`;
  /** @type {[Details, Checks]} */
  const [incident, checks] = await Promise.all([get(path), get(`${path}/checks`)]);
  const { candidates } = incident;
  const hasEvidence = Boolean(incident.excerpt) || !(isUnderRepair(incident) || isChange(incident));
  const shown =
    candidates.find(({ fixer }) => fixer === route.query.get("candidate")) ??
    currentCandidate(incident) ??
    candidates.find(({ fixer }) => fixer === incident.fixer);

  return [
    h(
      "div.heading",
      {},
      h(
        "div",
        {},
        h("h1", {}, muted(`#${incident.id} `), place(incident), " ", badge(incident.state)),
        facts(
          [isChange(incident) ? "Submitted " : "Failed ", when(incident.created), " at ", digest(incident.sha)],
          `Source: ${incident.source}`,
          ...forgeLinks(incident),
          incident.parent && ["Follows darn's commit in ", incidentLink(incident.parent)],
          incident.group && ["The same failure as ", incidentLink(incident.group)],
        ),
      ),
    ),
    blockers(
      incident.alerts,
      caller.projects.filter(({ name }) => name === incident.project),
    ),
    decision(incident, shown),
    h(
      "div.columns",
      {},
      h(
        "div.stack",
        {},
        hasEvidence && failurePanel(incident),
        submissionsPanel(incident),
        shown?.patch && patchPanel(incident, shown),
        candidates.length > 0 && [racePanel(candidates), candidatesPanel(route, candidates, shown)],
        logPanel(route, incident),
      ),
      h(
        "div.stack",
        {},
        hasEvidence && checksPanel(checks, shown),
        pushesPanel(incident),
        stalenessPanel(incident),
        costPanel(incident),
        historyPanel(incident),
      ),
    ),
  ];
}
