/* The part of GitHub's API that Gitea and Forgejo copy, as functions for a ForgeType. Private to forge/. */
#pragma once

#include "forge/api.h"

int rest_repository(Forge *forge, json_t **ret_repository, Error *err);
int rest_can_write(Forge *forge, const json_t *user, bool *ret_can, Error *err);

json_t *rest_pull_shape(const Forge *forge, const json_t *item);
int rest_pull(Forge *forge, int64_t number, json_t **ret_pull, Error *err);
int rest_pulls(Forge *forge, json_t **ret_pulls, Error *err);
int rest_pull_create(Forge *forge, const ForgeProposal *proposal, json_t **ret_pull, Error *err);
int rest_pull_close(Forge *forge, int64_t number, Error *err);

/* The JOB of a commit status. */
json_t *rest_status_shape(const json_t *status);
int rest_status_set(Forge *forge, const char *sha, const ForgeStatus *status, Error *err);

int rest_comments(Forge *forge, ForgeThread thread, int64_t number, json_t **ret_comments, Error *err);
int rest_comments_since(Forge *forge, uint64_t since_usec, json_t **ret_comments, Error *err);
int rest_comment_write(Forge *forge, ForgeThread thread, int64_t number, int64_t id, const char *body,
                       json_t **ret_comment, Error *err);

int rest_issue(Forge *forge, int64_t number, json_t **ret_issue, Error *err);
int rest_issues(Forge *forge, const char *label, json_t **ret_issues, Error *err);

/* The members of a ForgeType in which these forges do not differ. */
#define REST_MEMBERS                                                                                                   \
    .root = "/repos", .jobs_path = "actions/jobs", .log_name = "logs", .repository = rest_repository,                  \
    .pull = rest_pull, .pulls = rest_pulls, .pull_close = rest_pull_close, .status_set = rest_status_set,              \
    .comments = rest_comments, .comments_since = rest_comments_since, .comment_write = rest_comment_write,             \
    .issue = rest_issue, .issues = rest_issues
