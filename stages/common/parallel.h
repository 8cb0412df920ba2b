/* Blocking work, side by side. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Calls 'work' once for each index below 'count', in order of index, at most 'width' at a time, and returns when all
 * have. The caller's thread takes part, so the work is done even if no other can be started. */
void parallel_run(size_t count, size_t width, void (*work)(void *userdata, size_t index), void *userdata);

/* How many pieces of work fit side by side, if each takes a core and this many bytes of memory. At least 1. */
size_t machine_width(uint64_t memory);
