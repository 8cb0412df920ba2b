/* Upstream, once it holds darn's own commit of the fix. That is no sign that the fix has become needless. */
#pragma once

#include "base/json.h"
#include "config/project.h"
#include "git/repo.h"

typedef struct Landing {
    bool landed; /* The tip holds one of the subject's "own" commits. */
    /* The tip without that change, which is the fix's base from then on; "" if it cannot be taken out any more. It may
     * be a commit that only the mirror has. */
    ObjectId base;
} Landing;

/* staleness_measure(), for which the fix's own commit is no move of upstream. */
int landing_measure(Repo *repo, const Project *project, const json_t *subject, const ObjectId *tip,
                    Landing *ret_landing, json_t **ret_measure, Error *err);
