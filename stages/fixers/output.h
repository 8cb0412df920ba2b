/* Output that is to be parsed, and so must arrive whole. */
#pragma once

#include "stages/prepare/fork.h"

/* Appends the first 'limit' bytes of what darn's own 'script' prints in the fork, with no network. Its status is
 * ignored, and the bytes are as untrusted as everything else in there. Returns 1 if there were more. */
int fork_output(Fork *fork, const char *script, size_t limit, Buffer *out, Error *err);
