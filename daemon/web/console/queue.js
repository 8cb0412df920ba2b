// The queue: what waits for a person, what darn is working on, and what it has given up on.

import { actionBar, currentCandidate } from "./actions.js";
import { caller, get } from "./api.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { culpritLine, excerpt, forgeLinks } from "./evidence.js";
import { count, sentence } from "./format.js";
import { isChange, submissionFacts } from "./submissions.js";
import {
  badge,
  blockers,
  button,
  code,
  digest,
  empty,
  facts,
  flagBadges,
  flagNotices,
  heading,
  incidentLink,
  incidentTable,
  muted,
  panel,
  pipeline,
  place,
  projectFilter,
  routeWith,
  size,
  staleness,
  when,
} from "./widgets.js";

const CARDS_IN_FULL = 12;
const ROWS_PER_STEP = 50;

/** Details by the row that they were fetched for. @type {Map<string, Details>} */
let known = new Map();

/** @param {Queued} row */
const version = (row) => JSON.stringify([{ ...row, age_seconds: 0 }, caller.session?.roles]);

/** @param {Queued[]} rows */
async function detailsOf(rows) {
  /** @type {Details[]} */
  const details = await Promise.all(rows.map((row) => known.get(version(row)) ?? get(`/incidents/${row.id}`)));
  known = new Map(rows.map((row, i) => [version(row), details[i]]));
  return details;
}

/** @param {Queued} incident @param {Child[]} content */
const card = (incident, ...content) =>
  h(
    "article.card.fix",
    { "data-key": incident.id, "data-scope": true, "aria-label": `Incident ${incident.id}` },
    h(
      "header",
      {},
      h(
        "div",
        {},
        h("h3", {}, incidentLink(incident.id, [muted(`#${incident.id} `), place(incident)])),
        facts(
          ["Failed ", when(incident.created)],
          incident.digest && staleness(incident.staleness),
          ...forgeLinks(incident),
        ),
      ),
      pipeline(incident.pipeline),
    ),
    content,
  );

/** @param {Queued} incident */
const effect = (incident) =>
  h(
    "div.effect",
    {},
    h("p", {}, h("strong", {}, "Approving will "), incident.next, "."),
    h("p.muted", {}, sentence(incident.reason)),
  );

/** @param {Details} incident */
function fullCard(incident) {
  const fix = currentCandidate(incident);
  const submission = incident.submissions.find(({ candidate }) => candidate === fix?.fixer);
  const agreeing = incident.candidates.filter((other) => other !== fix && other.digest === fix?.digest).length;
  return card(
    incident,
    h(
      "div.halves",
      {},
      h(
        "div.stack",
        {},
        h("h4", {}, isChange(incident) ? "A submitted change" : "What broke"),
        facts(
          incident.failed_check &&
            (incident.failed_check === "check"
              ? "The check failed"
              : ["The check ", code(incident.failed_check), " failed"]),
          incident.failed_tests.length > 0 && count(incident.failed_tests.length, "test"),
        ),
        isChange(incident) && !incident.excerpt
          ? h("p.muted", {}, "The check passes without it too.")
          : excerpt(incident.excerpt, 6),
        culpritLine(incident),
      ),
      fix &&
        h(
          "div.stack",
          {},
          h("h4", {}, "The fix"),
          facts(
            ["By ", h("strong", {}, fix.fixer)],
            size(fix),
            digest(fix.digest),
            agreeing > 0 && `${count(agreeing + 1, "fixer")} agree`,
          ),
          submission && submissionFacts(submission),
          diff(fix, 10),
        ),
    ),
    flagNotices(incident.flags),
    h("footer", {}, effect(incident), actionBar(incident, fix, ["approve", "reject"])),
  );
}

/** @param {Queued} incident */
const briefCard = (incident) =>
  card(
    incident,
    h(
      "footer",
      {},
      incident.next ? effect(incident) : h("p", {}, badge(incident.state), " ", incident.reason),
      h(
        "div.buttons",
        {},
        flagBadges(incident.flags),
        incident.next && h("a.button", { href: `#/incidents/${incident.id}` }, "Review"),
      ),
    ),
  );

/** @type {View} */
export async function queueView(route) {
  const project = route.query.get("project");
  const limit = Number(route.query.get("rows")) || ROWS_PER_STEP;
  /** @type {[Queued[], Alert[], {incidents: Incident[]}, {incidents: Incident[]}]} */
  const [all, alerts, stuck, latest] = await Promise.all([
    get("/queue"),
    get("/alerts"),
    get("/incidents", { state: "needs-human", project, limit: 10 }),
    get("/incidents", { project, limit: 20 }),
  ]);
  const open = all.filter((row) => !project || row.project === project);
  const waiting = open.filter((row) => row.next);
  const working = open.filter((row) => !row.next);
  const details = await detailsOf(waiting.slice(0, CARDS_IN_FULL));
  const ended = latest.incidents.filter(
    ({ id, state }) => state !== "needs-human" && !open.some((row) => row.id === id),
  );
  const summary =
    waiting.length === 1 ? "1 fix waits for approval" : `${waiting.length || "No"} fixes wait for approval`;

  return [
    heading("Queue", `${summary}${working.length ? `, and ${working.length} in progress` : ""}.`, projectFilter(route)),
    blockers(alerts, caller.projects),
    stuck.incidents.length > 0 &&
      h(
        "div.urgent",
        { "data-key": "stuck" },
        panel("darn stopped, and needs a person", incidentTable(stuck.incidents)),
      ),
    waiting.length === 0 &&
      empty("Nothing to approve", "A fix appears here as soon as it has passed its checks and needs you."),
    details.map((incident) => (incident.next ? fullCard(incident) : briefCard(incident))),
    waiting.slice(CARDS_IN_FULL, limit).map(briefCard),
    working.length > 0 && h("h2", {}, "In progress"),
    working.slice(0, limit).map(briefCard),
    Math.max(waiting.length, working.length) > limit &&
      button("Show more", () => (location.hash = routeWith(route, { rows: limit + ROWS_PER_STEP }))),
    ended.length > 0 && panel("Recently ended", incidentTable(ended.slice(0, 5))),
  ];
}
