// The patches that people and agents have handed in for an incident.

import { h } from "./dom.js";
import { badge, facts, muted, panel } from "./widgets.js";

/** It was opened for a change, so nothing need have failed. @param {Incident} incident */
export const isChange = (incident) => incident.source === "submit";

/** @param {Submission} submission @returns {Child} */
export const submissionFacts = ({ profile, person, title }) =>
  facts(
    title && h("bdi", {}, title),
    profile ? ["From the profile ", h("strong", {}, profile), muted(` (${person})`)] : `From ${person}`,
  );

/** @param {Details} incident */
export const submissionsPanel = ({ submissions }) =>
  submissions.length > 0 &&
  panel(
    "Submitted patches",
    submissions.map((one) =>
      h(
        "div.stack",
        {},
        facts(h("strong", {}, one.candidate), badge(one.verdict ?? "pending"), one.reason),
        submissionFacts(one),
      ),
    ),
  );
