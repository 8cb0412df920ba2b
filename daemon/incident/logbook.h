/* An incident's output, in a file of its own. Each line starts with whose it is. */
#pragma once

#include "base/buffer.h"

/* Past 32 MiB per incident, and on a full disk, text is dropped: a log must not stop a repair. */
void logbook_add(const char *state, int64_t incident, const char *part, const char *text);

/* Appends whole lines from 'offset' on, about 1 MiB at most. Returns the offset to go on from. */
uint64_t logbook_read(const char *state, int64_t incident, uint64_t offset, Buffer *out);
