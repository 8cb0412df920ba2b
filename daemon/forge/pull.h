/* What darn decides on of a PULL (forge/forge.h). */
#pragma once

#include "base/json.h"

/* Whose a commit is. Only HEAD_BRANCH may be trusted. */
typedef enum HeadOrigin { HEAD_UNKNOWN, HEAD_BRANCH, HEAD_FORK } HeadOrigin;
extern const char *const head_origin_names[];

/* Only the API, or a pull's own webhook, tells its state. */
typedef enum PullState { PULL_UNKNOWN, PULL_OPEN, PULL_CLOSED, PULL_MERGED } PullState;
extern const char *const pull_state_names[];

/* What is not known is NULL or 0. */
typedef struct Pull {
    const json_t *json; /* All of it, which the members borrow from. NULL if there is no pull. */
    int64_t number;
    PullState state;
    HeadOrigin origin;
    const char *head_sha, *head_ref, *fetch_ref, *base_ref, *merge_sha;
    int64_t updated;
} Pull;

/* Takes NULL. */
Pull pull_read(const json_t *json);

static inline bool pull_has_ended(const Pull *pull) {
    return pull->state == PULL_CLOSED || pull->state == PULL_MERGED;
}
