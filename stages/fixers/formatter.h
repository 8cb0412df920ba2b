/* Which formatters a project uses, and how, going by the presets in config/fixers/format.json. */
#pragma once

#include "stages/prepare/fork.h"

typedef struct Formatter {
    json_t *preset;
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

/* The command that formats the files in 'input', each ended by NUL. It borrows 'input' and the empty 'arguments', which
 * it fills. Its environment needs $DARN_TOP, the repository's top. */
ForkCommand formatter_command(const Formatter *formatter, const Buffer *input, Strings *arguments);

bool formatter_handles(const Formatter *formatter, const char *path);

/* Appends those of the sorted 'files' that the formatter's complaints in 'log' name. A name there may be absolute, or
 * relative to the project's folder or to the top. */
void formatter_blames(const Formatter *formatter, const Buffer *log, const char *root, const char *prefix,
                      const Strings *files, Strings *out);
