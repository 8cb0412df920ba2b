// Approve, reject, roll back and retry. Each says what will happen before it does anything.

import { get, messageOf, roleLack, send } from "./api.js";
import { ask, field, toast } from "./dialog.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { count, sentence } from "./format.js";
import { button, digest, flagNotices, muted, notice, pipeline, place, size, staleness, terms } from "./widgets.js";

/** @param {Details} incident */
export const currentCandidate = (incident) => incident.candidates.find(({ promotion }) => promotion === "current");

/** @param {Queued} incident @param {string} state */
const stagesThatAre = (incident, state) =>
  incident.pipeline
    .slice(2)
    .filter((stage) => stage.state === state)
    .map(({ name }) => name);

/** @param {Incident} incident */
const subject = (incident) => [`#${incident.id} `, place(incident)];

/** What must still hold when darnd acts. A rollback is wanted however far the fix has gone since.
 * @param {Incident} incident @param {Action} action */
const premise = ({ digest, state }, action) => ({ patch: digest ?? "none", ...(action !== "rollback" && { state }) });

/** @param {Incident} seen @param {Action} action */
const watch = (seen, action) => async () => {
  /** @type {Details} */
  const now = await get(`/incidents/${seen.id}`);
  const same =
    JSON.stringify(premise(now, action)) === JSON.stringify(premise(seen, action)) &&
    (action !== "approve" || now.stage === seen.stage);
  return same && now.actions.includes(action)
    ? ""
    : `This incident has changed since you opened this: ${now.reason}. Cancel, and look again.`;
};

/** @param {Incident} incident @param {Action} action @param {object} [body] @returns {Promise<string>} */
const post = async (incident, action, body) =>
  (await send("POST", `/incidents/${incident.id}/${action}`, body)).message;

/** Sends the stage and the digest that the dialog shows, whatever has happened since. @param {Details} incident @param {Candidate} candidate */
export function approve(incident, candidate) {
  const { stage } = incident;
  const isSwitch = candidate.promotion !== "current";
  const passed = stagesThatAre(incident, "passed");
  const later = stagesThatAre(incident, "pending");
  const steps = [
    isSwitch && passed.length > 0 && `Undo the fix by ${incident.fixer} in ${passed.toReversed().join(", then ")}.`,
    isSwitch && `Start the fix by ${candidate.fixer} from the first stage.`,
    "Compare with upstream, and verify again if the fix is stale.",
    h("strong", {}, `${sentence(incident.next)}.`),
    `If ${stage} fails its check, undo it${passed.length ? ` and ${passed.join(", ")}` : ""}.`,
    later.length > 0 && `Otherwise go on to ${later.join(", then ")}, stopping wherever an approval is required.`,
  ];
  ask({
    title: `Approve for ${stage}?`,
    body: [
      terms([
        ["Incident", subject(incident)],
        [
          "Patch",
          [
            digest(candidate.digest),
            ` by ${candidate.fixer}, ${count(candidate.files.length, "file")} `,
            size(candidate),
          ],
        ],
        ["Upstream", !isSwitch && staleness(incident.staleness)],
        ["Waiting", incident.reason],
      ]),
      flagNotices(candidate.flags, candidate.flag_reasons),
      h("h3", {}, "darn will"),
      h(
        "ol.steps",
        {},
        steps.filter(Boolean).map((step) => h("li", {}, step)),
      ),
      diff(candidate),
    ],
    confirm: `Approve for ${stage}`,
    act: () =>
      post(incident, "approve", { stage, patch: candidate.digest, candidate: isSwitch ? candidate.fixer : undefined }),
    outdated: watch(incident, "approve"),
  });
}

/** @param {Details} incident */
function reject(incident) {
  const passed = stagesThatAre(incident, "passed").toReversed();
  const effect = passed.length
    ? `darn will undo ${passed.join(", then ")}, and close the incident.`
    : "darn will close the incident.";
  ask({
    title: "Reject this fix?",
    body: [
      terms([
        ["Incident", subject(incident)],
        ["Patch", incident.digest && [digest(incident.digest), ` by ${incident.fixer}`]],
      ]),
      h("p", {}, effect, incident.digest && ` This patch is never offered again in ${incident.project}.`),
      field("Reason (optional)", { name: "reason", maxlength: 200 }),
    ],
    confirm: "Reject",
    kind: "danger",
    act: ({ reason }) => post(incident, "reject", { ...premise(incident, "reject"), reason }),
    outdated: watch(incident, "reject"),
  });
}

/** @param {Details} incident */
function rollBack(incident) {
  ask({
    title: "Roll this fix back?",
    body: [
      terms([
        ["Incident", subject(incident)],
        ["Patch", incident.digest && [digest(incident.digest), ` by ${incident.fixer}`]],
      ]),
      pipeline(incident.pipeline),
      h("p", {}, "darn will undo every stage that has this fix, latest first. It leaves other people's changes alone."),
      notice("warn", "Those targets then go on hold: later fixes wait there until someone approves one."),
    ],
    confirm: "Roll back",
    kind: "danger",
    act: () => post(incident, "rollback", premise(incident, "rollback")),
    outdated: watch(incident, "rollback"),
  });
}

/** @param {Details} incident */
function retry(incident) {
  ask({
    title: "Race the fixers again?",
    body: [
      terms([["Incident", subject(incident)]]),
      h(
        "p",
        {},
        "darn will reproduce the failure and race the fixers again. Models draw on what is left of this " +
          "incident's budget. A fix that passes enters any stage that needs no approval.",
      ),
    ],
    confirm: "Retry",
    act: () => post(incident, "retry", premise(incident, "retry")),
    outdated: watch(incident, "retry"),
  });
}

/** @param {number} id */
export const rollBackById = (id) => get(`/incidents/${id}`).then(rollBack, (error) => toast(messageOf(error)));

/** What a viewer would be offered with a higher role. @param {Details} incident @returns {Action[]} */
function withheld(incident) {
  if (incident.next) return ["approve", "reject"];
  if (stagesThatAre(incident, "passed").length) return ["rollback"];
  return ["queued", "repairing", "promoting", "waiting"].includes(incident.state) ? ["reject"] : ["retry"];
}

/** @param {Details} incident @param {Candidate | undefined} shown The one whose patch is on the page. @param {Action[]} [only] */
export function actionBar(incident, shown, only) {
  const unavailable = roleLack("approver", incident.project);
  const offered = (unavailable ? withheld(incident) : incident.actions).filter(
    (action) => only?.includes(action) ?? true,
  );
  const isOther = shown?.promotion !== "current";
  const unfit =
    isOther && (shown?.verdict !== "passed" || shown.promotion)
      ? `The patch by ${shown?.fixer} cannot be approved.`
      : "";
  const label = isOther ? `Approve ${shown?.fixer} instead…` : `Approve for ${incident.stage}…`;
  return h(
    "div.buttons",
    {},
    unavailable && muted(unavailable),
    offered.includes("retry") && button("Retry…", () => retry(incident), { key: "e", unavailable }),
    offered.includes("rollback") && button("Roll back…", () => rollBack(incident), { key: "u", unavailable }),
    offered.includes("reject") && button("Reject…", () => reject(incident), { key: "r", unavailable }),
    offered.includes("approve") &&
      shown &&
      button(label, () => approve(incident, shown), { kind: "primary", key: "a", unavailable: unavailable || unfit }),
  );
}
