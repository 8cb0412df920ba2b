// Every incident, newest first.

import { get } from "./api.js";
import { h } from "./dom.js";
import { empty, filter, heading, incidentTable, pager, projectFilter } from "./widgets.js";

const STATES =
  "queued repairing promoting waiting verified promoted unfixed flaky not-reproduced infra superseded rejected rolled-back needs-human";

/** @type {View} */
export async function incidentsView(route) {
  const { project, state, before } = Object.fromEntries(route.query);
  /** @type {{incidents: Incident[], next: number | null}} */
  const { incidents, next } = await get("/incidents", { project, state, before });
  const states = [["", "All states"], ...STATES.split(" ").map((name) => [name])];

  return [
    heading(
      "Incidents",
      "Every failure that darn has heard of, newest first.",
      projectFilter(route),
      filter(route, "state", "State", states),
    ),
    incidents.length
      ? h("div.card", {}, incidentTable(incidents))
      : empty(
          "No incidents",
          project || state ? "None matches these filters." : "A failed CI run, a file change or a timer opens one.",
        ),
    pager(route, next),
  ];
}
