/* Importing a module runs it: it may register a plugin, connect a signal or patch a library. No name shows that. */
#pragma once

#include "stages/guard/flags/flags.h"
#include "stages/guard/flags/source.h"

/* Doubts an import that is gone, unless its module is known to be inert, the file's code used it and no longer does,
 * or another took its place. It may sort the words of both sources.
 * 'files' starts empty, and is given the base commit's paths when they are first needed. */
int imports_flag(const Guard *guard, const json_t *language, const char *path, Source *before, Source *after,
                 Strings *files, FlagSet *flag_set, Error *err);
