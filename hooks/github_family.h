/* The payloads that GitHub defined and that Gitea and Forgejo follow, with their small differences. */
#pragma once

#include "hooks/reduce.h"

extern const Shape github_family_shape[], github_family_pull_shape[];

/* A HookSource's `parse`, for a sender that names the event in 'header'. */
int github_family_parse(const HookRequest *request, const char *header, Reducer reducer, HookEvent *ret_event,
                        Error *err);

/* A Reducer for pushes, pull requests, comments, issues, statuses and jobs. It ignores other events. */
json_t *github_family_reduce(const char *name, const json_t *payload);
/* Adds "repo" and, unless there is one, "actor". Yields the event. */
json_t *github_family_sign(json_t *event, const json_t *payload);

/* Starts the EVENT of a run, job, check or suite, or ignores one that has not ended with a verdict. */
json_t *github_family_outcome(const json_t *payload, const json_t *subject, const char *unit, const char *name);
/* One of event.h's conclusions for the forge's word; NULL if that is no verdict. */
const char *github_family_conclusion(const char *word);
/* An "ignored" EVENT if runs with this trigger do not test the commit that they name; else NULL. */
json_t *github_family_trigger_refusal(const char *trigger);

/* The only one of the subject's "pull_requests" that leads from its commit into this repository, or NULL. */
const json_t *github_family_pull_find(const json_t *payload, const json_t *subject);
/* Sets "pull" and its base. 'pull' may be NULL. */
void github_family_pull_link(json_t *event, const json_t *pull);
/* Sets "origin" and the head's branch. */
void github_family_pull_origin(json_t *event, const json_t *pull);
