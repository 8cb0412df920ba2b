/* A conversation, saved as JSON lines as it happens. Failing to save it is reported, and stops nothing. */
#pragma once

#include "base/json.h"

/* Starts as {.fd = -1}, which saves nothing. */
typedef struct Transcript {
    int fd;
    char *path;
    size_t size;
} Transcript;

/* Makes a new private file in 'folder', named after the candidate. With a NULL folder it does nothing. */
void transcript_open(Transcript *transcript, const char *folder, const char *name);
/* Appends {"type", "time", ...fields} with secrets masked, until the file has 4 MiB. Takes the reference. */
void transcript_add(Transcript *transcript, const char *type, json_t *fields);
void transcript_release(Transcript *transcript);
