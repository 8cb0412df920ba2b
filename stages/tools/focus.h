/* Narrows the test runners that a command starts, however deep, to some tests. It goes through variables and PATH, so
 * whatever the command builds first is still built. */
#pragma once

#include "base/json.h"

/* Starts zeroed. */
typedef struct Focus {
    Strings wrapper; /* For a ForkCommand. Empty if no tool can narrow this run. */
    json_t *none;    /* Patterns for the output of a run that has none of the tests. */
} Focus;

/* 'log' is the output of a run in which these tests failed. */
void focus_find(const Buffer *log, const Strings *tests, Focus *out);
bool focus_found_none(const Focus *focus, const Buffer *log);
void focus_release(Focus *focus);
