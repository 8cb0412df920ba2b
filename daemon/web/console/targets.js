// What is live where, and what is on hold.

import { rollBackById } from "./actions.js";
import { get, roleLack } from "./api.js";
import { h } from "./dom.js";
import { badge, button, digest, empty, heading, incidentLink, muted, notice, terms, when } from "./widgets.js";

/** @param {Target} target */
export function targetCard({ project, stage, type, target, live: last, busy, hold, waiting }) {
  const live = hold?.stuck ? null : last;
  const known = live && [incidentLink(live.incident), ` by ${live.fixer}, `, when(live.time)];
  const unavailable = roleLack("approver", project);
  return h(
    "article.card",
    { "data-key": `${stage} ${target}`, "aria-label": `${project} ${stage}` },
    h(
      "h3",
      {},
      stage,
      " ",
      busy && badge("running", "changing"),
      hold && badge("waiting", "on hold"),
      live && (live.doubt ? badge("waiting", "restored; another fix may be live") : badge("passed", "fix live")),
    ),
    h("p.muted", {}, `${type} · `, target),
    terms([
      ["Live", hold?.stuck ? "unknown" : (known ?? muted("no fix of darn's"))],
      ["Patch", digest(live?.digest)],
      ["Commit", digest(live?.commit)],
      ["Under way", busy && incidentLink(busy)],
      ["Waiting", waiting.length > 0 && waiting.map((id) => [incidentLink(id), " "])],
    ]),
    hold &&
      notice(
        hold.stuck ? "bad" : "warn",
        incidentLink(hold.incident),
        hold.stuck ? " could not be undone here " : " was rolled back here ",
        when(hold.time),
        hold.stuck && ", and may still be live",
        ". Later fixes wait until someone approves one and it passes.",
      ),
    live &&
      h(
        "div.buttons",
        {},
        unavailable && muted(unavailable),
        button(`Roll back #${live.incident}…`, () => rollBackById(live.incident), { unavailable }),
      ),
  );
}

/** @type {View} */
export async function targetsView() {
  /** @type {Target[]} */
  const targets = await get("/targets");
  return [
    heading("Targets", "The last fix that darn put in each place. It does not see what others deploy."),
    targets.length === 0 && empty("No targets", "No project has a worktree, release or command stage."),
    [...new Set(targets.map(({ project }) => project))].map((name) =>
      h(
        "section.stack",
        { "data-key": name },
        h("h2", {}, name),
        h("div.tiles", {}, targets.filter(({ project }) => project === name).map(targetCard)),
      ),
    ),
  ];
}
