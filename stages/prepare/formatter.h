/* Which formatters a project uses, and how, going by the presets in config/fixers/format.json. */
#pragma once

#include "stages/common/presets.h"
#include "stages/prepare/fork.h"

typedef struct Formatter {
    const json_t *preset;
    char *program;     /* Its name, perhaps with the version that the project asks for. */
    Strings options;   /* The style options that the project's own call of it has. */
    unsigned evidence; /* How sure it is that the check runs it. */
} Formatter;

/* Starts zeroed. At most one formatter per language. */
typedef struct Formatters {
    Formatter *items;
    size_t count;
} Formatters;

/* 'files' are all of the commit's, and 'log' is the failure's output. */
void formatters_choose(Fork *fork, const Strings *files, const Buffer *log, Formatters *ret_formatters);
void formatters_release(Formatters *formatters);

/* Formats files of the project, given from the repository's top. Otherwise as fork_run(); 'part' may be NULL. */
int formatter_run(const Formatter *formatter, Fork *fork, const Strings *paths, const char *part, ForkRun *ret_run,
                  Error *err);

/* Appends those of the sorted 'files' that the formatter's complaints in 'log' name. A name there may be absolute, or
 * relative to the project's folder or to the top. */
void formatter_blames(const Formatter *formatter, const Buffer *log, const char *root, const char *prefix,
                      const Strings *files, Strings *out);
