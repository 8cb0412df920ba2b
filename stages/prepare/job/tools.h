/* The toolchains that jobs ask for. micromamba or rustup installs each on the host, into a cache that all of the user's
 * projects share, and that sandboxes can only read. config/ci/tools.yml says which there are. */
#pragma once

#include "stages/prepare/policy.h"

/* Gives each tool step of a job its "run". Where the version cannot be had, the host's tool stands in, and the job gets
 * a doubt that says so, and "mismatch": true. It may download, and so block for long. The only error is -EINTR. */
int tools_provide(const Project *project, json_t *job, Error *err);

/* Shows the cache to the policy's sandboxes. */
void tools_lend(Policy *policy);
