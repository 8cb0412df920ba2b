/* Raw mode for standard input, so that every key goes to a sandbox's terminal. */
#pragma once

#include "base/error.h"

/* The settings also come back if a signal ends the process. */
int terminal_make_raw(Error *err);
/* Does nothing unless it is raw. */
void terminal_restore(void);
