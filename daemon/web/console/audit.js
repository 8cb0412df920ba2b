// The audit log: who did what to which patch.

import { get } from "./api.js";
import { h } from "./dom.js";
import { dated } from "./format.js";
import { badge, digest, empty, heading, incidentLink, muted, pager, projectFilter, table, when } from "./widgets.js";

/** @type {View} */
export async function auditView(route) {
  const { project, incident, before } = Object.fromEntries(route.query);
  /** @type {{entries: AuditEntry[], next: number | null}} */
  const { entries, next } = await get("/audit", { project, incident, before });
  const summary = incident
    ? [`Incident #${incident} only. `, h("a", { href: "#/audit" }, "Show all")]
    : "Who did what to which patch, newest first.";

  return [
    heading("Audit log", summary, projectFilter(route)),
    entries.length === 0 && empty("Nothing yet", "Approvals, rejections, promotions and rollbacks are recorded here."),
    entries.length > 0 &&
      h(
        "div.card",
        {},
        table(
          ["When", "Who", "Action", "Incident", "Stage", "Patch", "Detail"],
          entries.map((entry) => [
            entry.id,
            when(entry.time, dated),
            [h("bdi", {}, entry.actor), entry.via !== entry.actor && muted(` via ${entry.via}`)],
            badge(entry.action),
            entry.incident ? incidentLink(entry.incident, `#${entry.incident} ${entry.project}`) : entry.project,
            entry.stage,
            digest(entry.digest),
            entry.detail,
          ]),
        ),
      ),
    pager(route, next),
  ];
}
