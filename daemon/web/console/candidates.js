// The race as a timeline, and its candidates side by side.

import { diff } from "./diff.js";
import { h } from "./dom.js";
import { count, duration, sentence } from "./format.js";
import { badge, digest, facts, flagBadges, muted, panel, routeWith, size, tone } from "./widgets.js";

/** @param {Candidate[]} candidates */
export function racePanel(candidates) {
  const end = Math.max(1, ...candidates.map((one) => (one.started_msec ?? 0) + (one.duration_msec ?? 0)));
  const hasRounds = new Set(candidates.map(({ round }) => round)).size > 1;
  /** @param {number | null} msec */
  const share = (msec) => `${(100 * (msec ?? 0)) / end}%`;

  return panel(
    "The race",
    h(
      "div.race",
      {},
      candidates.map(({ fixer, verdict, round, started_msec: start, duration_msec: length, promotion }) => [
        h(
          "span",
          {},
          promotion === "current" ? h("strong", {}, fixer) : fixer,
          hasRounds && round !== null && muted(` round ${round}`),
        ),
        h(
          "div.track",
          {},
          start !== null &&
            h("div.bar", {
              class: tone(verdict),
              style: { marginLeft: share(start), width: share(length) },
              title: `Started after ${duration(start / 1000)}`,
            }),
        ),
        h("span", {}, badge(verdict), length !== null && muted(` ${duration(length / 1000)}`)),
      ]),
      h("span"),
      h(
        "div.axis",
        {},
        [0, 0.5, 1].map((part) => muted(duration((part * end) / 1000))),
      ),
    ),
  );
}

/** @param {Route} route @param {Candidate} candidate @param {boolean} isShown */
function candidateCard(route, candidate, isShown) {
  const { fixer, promotion, patch } = candidate;
  return h(
    "article.candidate.stack",
    { "data-key": fixer, class: isShown ? "shown" : "" },
    h(
      "h3",
      {},
      fixer,
      " ",
      badge(candidate.verdict),
      promotion === "current" && badge("running", "chosen"),
      flagBadges(candidate.flags),
    ),
    facts(
      candidate.rank !== null && `Rank ${candidate.rank}`,
      [`${count(candidate.files.length, "file")} `, size(candidate)],
      digest(candidate.digest),
    ),
    candidate.reason && h("p.muted", {}, sentence(candidate.reason)),
    promotion && promotion !== "current" && h("p.warn.ink", {}, `Lost its turn: ${promotion}`),
    patch && diff(candidate, 14),
    h(
      "a",
      { href: routeWith(route, { candidate: fixer }), "aria-current": isShown ? "true" : null },
      isShown ? "Shown above" : `Review ${fixer}`,
    ),
  );
}

/** @param {Route} route @param {Candidate[]} candidates @param {Candidate | undefined} shown */
export function candidatesPanel(route, candidates, shown) {
  const patched = candidates.filter(({ patch }) => patch).sort((a, b) => (a.rank ?? 1e9) - (b.rank ?? 1e9));
  const others = candidates.filter(({ patch }) => !patch);
  return panel(
    "Candidates",
    patched.length > 0 &&
      h(
        "div.candidates",
        {},
        patched.map((candidate) => candidateCard(route, candidate, candidate === shown)),
      ),
    others.length > 0 &&
      h(
        "ul.entries",
        {},
        others.map(({ fixer, verdict, reason }) =>
          h("li", {}, badge(verdict), h("div", {}, h("strong", {}, fixer), " ", muted(reason || "made no patch"))),
        ),
      ),
  );
}
