/* The wording of the facts that more than one front end states. Each call that takes a renderer returns a piece of it.
 */
#pragma once

#include <inttypes.h>

#include "words/render.h"
#include "words/view.h"

/* A patch that undoes someone's change may take away its point. So it is not called a fix, and this is said first. */
#define WORDS_DIAGNOSIS "no fix was found, only the lines that are the cause"
bool words_is_diagnosis(const json_t *flags);
/* The names of what a partial fix leaves red, or "". */
const char *words_left(Renderer *out, const CandidateView *candidate);

typedef struct StateWords {
    const char *name;
    const char *headline; /* Of a comment, and of the commit status. */
    const char *next;     /* A comment's advice, or NULL. */
    const char *news;     /* What follows the incident in a notification, or NULL. */
    const char *command;  /* The command of `darn` that a report points to, or NULL. */
    bool at_stage, fixed;
} StateWords;

/* An unknown name gets the words for no incident. */
const StateWords *words_for_state(const char *name);

/* The ref without "refs/heads/", not quoted. */
const char *words_branch(const char *ref);
/* "waiting at staging" */
const char *words_state(Renderer *out, const IncidentView *incident);
/* The command that approves it, not quoted. Its digest ties the approval to the patch that was described. */
const char *words_approve_command(Renderer *out, const IncidentView *incident);

enum { CULPRIT_AUTHOR = 1, CULPRIT_FILES = 2 };

/* '3f2a9c1d07be "Round down" by Ada, in a.c', with those of the last two parts that are asked for. */
const char *words_culprit(Renderer *out, const CulpritView *culprit, unsigned parts);
/* One item of "drifted": "npm left-pad: 1.0.0 -> 1.1.0". */
const char *words_drift(Renderer *out, const json_t *change);
/* "up to date", or "3 commits behind, stale, overlaps a.c". */
const char *words_staleness(Renderer *out, const json_t *staleness);
/* "2 files, +3 -1", or "" if it changed none. */
const char *words_change(Renderer *out, const CandidateView *candidate);
/* One item of "flag_reasons", led by its flag. */
const char *words_flag_reason(Renderer *out, const json_t *why);

const char *words_usage(Renderer *out, const json_t *usage);
/* "12.0s: setup 3.1s, proof 8.9s", or "" for NULL. */
const char *words_time(Renderer *out, const json_t *time);
/* These take an object with "tokens", "turns" and "micros". */
const char *words_tokens(Renderer *out, const json_t *cost);
const char *words_price(Renderer *out, const json_t *cost);

const char *words_alert(Renderer *out, const json_t *alert);
/* What happens next, and the command that helps. */
const char *words_alert_advice(Renderer *out, const json_t *alert);
