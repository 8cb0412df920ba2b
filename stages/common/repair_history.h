/* What a repair is told of earlier ones. Jobs touch no database, so it travels as JSON: "memory" in the job's spec.
 * Every key may be absent, and so may the whole.
 *   {"last_green": the id of the latest commit on which the checks passed,
 *    "green_versions": what was installed then, as stages/prepare/versions.h gives it,
 *    "base_ref": the full ref of the branch that this ref would merge into,
 *    "base_failures": newest first, how that branch has failed: [{"incident", "sha", "fingerprint"}],
 *    "replays": newest first, the patches that passed before and that nobody rejected:
 *      [{"fingerprint", "incident", "fixer", "flags": [names], "flag_reasons", "makers"?,
 *        "base", "head" (commits in the mirror)}];
 *      `darn fix` gives "patch" (patch_to_json) in place of "incident" and the two commits,
 *    "models": {NAME: {"spent_today": {"tokens", "micros", "turns"}, "spent_incident": likewise,
 *      "breaker": why it is open, or null}},
 *    "transcripts": the folder for models' transcripts, which may not exist yet,
 *    "drift": added by the repair itself; the check passed on the warm base, and fails on this cold one}
 *
 * What a repair's result gives back, to be remembered and shown:
 *   {"versions": what is installed, also when green; absent without `setup`,
 *    after a failure: "excerpt", "fingerprint", "check" (its name), "failed_tests": [ids], "known_failures": [ids],
 *    "baseline"?: what a later verification's project needs in order to allow for those,
 *    "culprit": as stages/culprit/culprit.h gives it; always there when the outcome is `unfixed` or `needs-review`,
 *    "drift": whether dependencies broke it, "drifted": [{"ecosystem", "name", "from", "to"}]}
 * and with each candidate:
 *   {"details": the fixer's own account, "started_msec" (since the race began), "round",
 *    "sources": the names in the configuration of the fixers that made it,
 *    "makers"?: the same as stages/race/makers.h gives them, for the daemon; `auto` must list each,
 *    "chain": the candidates that it is made of, in order; absent unless it is a chain} */
#pragma once

#include "base/json.h"

/* How many patches `replay` tries. More need not be supplied for one fingerprint. */
enum { MEMORY_REPLAY_LIMIT = 8 };
