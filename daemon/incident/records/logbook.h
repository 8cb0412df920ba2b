/* An incident's output, in a file of its own. Each line starts with whose it is. */
#pragma once

#include "base/buffer.h"

/* Masks secrets. Past 32 MiB per incident, and on a full disk, text is dropped: a log must not stop a repair. */
void logbook_add(const char *state, int64_t incident, const char *part, const char *text);

/* Appends whole lines from 'offset' on, about 1 MiB at most. Returns the offset to go on from. */
uint64_t logbook_read(const char *state, int64_t incident, uint64_t offset, Buffer *out);

/* The folder for the transcripts of one of the incident's races. The caller frees it. */
char *logbook_transcripts(const char *state, int64_t incident, int64_t race);
/* Appends "RACE/FILE" for each transcript of races 1 to 'races'. */
void logbook_list_transcripts(const char *state, int64_t incident, int64_t races, Strings *out);
/* Like logbook_read(), for a name from that list. */
uint64_t logbook_read_transcript(const char *state, int64_t incident, const char *name, uint64_t offset, Buffer *out);
