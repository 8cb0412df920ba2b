/* Known failures: when a check may be let through although tests failed.
 *
 * A workspace's 'baseline' has, under a check's name: {"run": its command, "known": the tests that failed both at the
 * last green commit and at the incident, "old": all that failed at the former, "required": the other tests that failed
 * at the incident, "least": how many tests must run, "causes": by id, a hash of how each known test failed, at the
 * last green commit or else at the incident, if two runs agreed on it}. The project's `known_failures` hold for every
 * check. */
#pragma once

#include "stages/prepare/prepare.h"
#include "stages/results/results.h"
#include "stages/results/runner.h"

/* One run of a check that came to its end. */
typedef struct FinishedCheck {
    const Check *check;
    const TestRunner *runner; /* NULL if it may do more than run tests. */
    int status;
    const TestResults *tests;
    bool historic; /* It ran on a commit before the incident's, which need not have all its tests. */
} FinishedCheck;

/* Whether any failure of this check could be a known one. */
bool known_apply(const WorkspaceSpec *spec, const Check *check);

/* Why the run's failure may be more than that of the tests that it names; NULL if it is not. Never freed. */
const char *finished_check_gap(const FinishedCheck *run);

/* Adds, keeping them sorted, the known ones among the run's failures. */
void known_list(const WorkspaceSpec *spec, const FinishedCheck *run, Strings *out);

/* NULL if the run is let through. Else why not, or "" if no known failure is among its own; the caller frees that. */
char *known_objection(const WorkspaceSpec *spec, const FinishedCheck *run);

/* The first known failure among these results that fails unlike before, or NULL. */
const TestCase *known_find_changed(const json_t *baseline, const TestResults *tests);

/* Notes the run in 'survey', under the check's name. */
void survey_note(json_t *survey, const FinishedCheck *run, bool passed);
/* Whether one check's second note is worse than its first. Either may be NULL, for a run that did not end. */
bool survey_is_worse(const json_t *before, const json_t *after);
/* The same for two runs that failed: another test fails, or fewer run. */
bool tests_are_worse(const TestResults *before, const TestResults *after);
/* Whether a check failed for no reason but its tests. */
bool survey_has_failures(const json_t *survey);
/* Forgets the causes that another run of the same commit tells differently. */
void survey_compare(json_t *survey, const TestResults *other);
/* Keeps in 'survey' only the failures, and the causes, that 'other' has too. */
void survey_narrow(json_t *survey, const json_t *other);

/* The "baseline" from surveys of the last green commit (may be NULL) and of the incident's. If nothing but old failures
 * fails at the incident, those are what is to be fixed, and none is known. Appends the known ones to 'out_known'. */
json_t *baseline_build(const Project *project, const json_t *green, const json_t *incident, Strings *out_known);
